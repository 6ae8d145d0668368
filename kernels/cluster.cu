// Each block of a cluster, in turn, times loads from every member's shared memory.

constexpr u32 MEMBERS = 8;
constexpr u32 REPEATS = 5;

__device__ __forceinline__ void meet_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

__device__ __forceinline__ u32 timed_remote(u32 member) {
  u64 start, end, address;
  const u64 hint = 0;
  asm volatile("mapa.u64 %0, %1, %2;" : "=l"(address) : "l"(scratch + 2), "r"(member));
  TIMED("ld.relaxed.cluster.u32 value, [target];\n");
  return min(end - start, 0xFFFFull);
}

// out[block][member] is the fastest load's cycles, and sms[block] the block's SM.
extern "C" __global__ void __cluster_dims__(MEMBERS) cluster(u32* sms, u32* out) {
  prepare_sink();
  sms[blockIdx.x] = sm_id();
#pragma unroll 1
  for (u32 turn = 0; turn < MEMBERS; turn++) {
    meet_cluster();
#pragma unroll 1
    for (u32 member = 0; turn == blockIdx.x % MEMBERS && member < MEMBERS; member++) {
      u32 fastest = ~0u;
#pragma unroll 1
      for (u32 repeat = 0; repeat < REPEATS; repeat++) fastest = min(fastest, timed_remote(member));
      out[blockIdx.x * MEMBERS + member] = fastest;
    }
  }
  meet_cluster();
  // Blocks leave at odd times, so that later clusters are made of other SMs.
  __nanosleep(noise(blockIdx.x) % 50000);
}
