// Half of the warps of every SM hammer one line of a pair with atomics, and half the other.
// out[pair] is the time that the slowest warp took.

constexpr int ATOMICS = 4;

extern "C" __global__ void __launch_bounds__(1024)
    contention(u32* control, char* base, const u64* pairs, u32 count, u32 zero, u32* out) {
  if (!claim_sm(control)) return;
  for (u32 pair = 0; pair < count; pair++) {
    u32* const word = (u32*)(base + __ldcg(pairs + 2 * pair + threadIdx.x / 32 % 2)) + threadIdx.x % 32;
    // One block brings both lines into L2, so that no miss is timed.
    if (blockIdx.x == pair % gridDim.x) ((volatile u32*)scratch)[0] = atomicAdd(word, zero);
    if (threadIdx.x == 0) scratch[1] = 0;
    meet(control, pair + 2);
    const u64 start = cycles();
    u32 seen = 0;
#pragma unroll
    for (int i = 0; i < ATOMICS; i++) {
      u32 value;
      asm volatile("atom.relaxed.gpu.global.add.u32 %0, [%1], %2;" : "=r"(value) : "l"(word), "r"(zero) : "memory");
      seen |= value;
    }
    ((volatile u32*)scratch)[0] = seen;
    const u32 elapsed = cycles() - start;
    if (threadIdx.x % 32 == 0) atomicMax(scratch + 1, elapsed);
    __syncthreads();
    if (threadIdx.x == 0) atomicMax(out + pair, scratch[1]);
  }
}
