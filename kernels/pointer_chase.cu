// A pointer chase through hits in shared memory or L1, which gives the load-to-use latency.

constexpr int UNROLL = 32;

template <Op op>
__device__ __forceinline__ u32 chase(u64 address, u32 rounds) {
  u32 shared = address;
  const u64 start = cycles();
#pragma unroll 1
  for (u32 round = 0; round < rounds; round++) {
#pragma unroll
    for (int load = 0; load < UNROLL; load++)
      if (op == SHARED)
        asm volatile("ld.volatile.shared.u32 %0, [%0];" : "+r"(shared));
      else
        asm volatile("ld.relaxed.cta.global.u64 %0, [%0];" : "+l"(address));
  }
  ((volatile u32*)scratch)[1] = op == SHARED ? shared : address;
  return cycles() - start;
}

// `self` holds its own address.
extern "C" __global__ void pointer_chase(const u64* self, u32 op, u32 rounds, u32* out) {
  scratch[0] = shared_address(scratch);
#pragma unroll 1
  for (int pass = 0; pass < 2; pass++)
    *out = op == SHARED ? chase<SHARED>(shared_address(scratch), rounds) : chase<LOAD_L1>((u64)self, rounds);
}
