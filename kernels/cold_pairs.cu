// Times two loads that are issued together and both miss L2. DRAM serves them side by side, unless they need
// two rows of one bank.

#if __CUDA_ARCH__ >= 800
// As in access.cu, both addresses are finished before the clock is read, and stores wait for both loads.
__device__ __forceinline__ u32 timed_pair(const char* first, const char* second, u64& start) {
  u64 end;
  asm volatile(
      "{ .reg .u32 x, y; .reg .u64 zero, a, b;\n"
      "ld.volatile.shared.u32 x, [%4 + 8];\n"
      "cvt.u64.u32 zero, x;\n"
      "xor.b64 a, zero, %2;\n"
      "xor.b64 b, zero, %3;\n"
      "st.volatile.shared.u64 [%4], a;\n"
      "st.volatile.shared.u64 [%4], b;\n"
      "ld.volatile.shared.u32 x, [%4 + 8];\n"
      "st.volatile.shared.u32 [%4], x;\n"
      "mov.u64 %0, %%clock64;\n"
      "ld.relaxed.gpu.global.u32 x, [a];\n"
      "ld.relaxed.gpu.global.u32 y, [b];\n"
      "st.volatile.shared.u32 [%4], x;\n"
      "st.volatile.shared.u32 [%4], y;\n"
      "mov.u64 %1, %%clock64; }"
      : "=l"(start), "=l"(end)
      : "l"(first), "l"(second), "r"(shared_address(scratch))
      : "memory");
  return min(end - start, 0xFFFFull);
}

// An SM times the pairs from bounds[2 * sm] up to bounds[2 * sm + 1], each `repeats` times in a row. Before each
// timing it idles for pauses[pair] steps of arithmetic. durations[sm] gets the nanoseconds that all this took.
extern "C" __global__ void cold_pairs(u32* control, const char* base, const u32* bounds, const u64* offsets,
                                      const u32* pauses, u32 repeats, u16* latencies, u32* clocks,
                                      u32* durations) {
  prepare_sink();
  if (!claim_sm(control)) return;
  const u32 stop = bounds[2 * sm_id() + 1];
  const u64 began = nanoseconds();
#pragma unroll 1
  for (u32 pair = bounds[2 * sm_id()]; pair < stop; pair++) {
    const char *first = base + offsets[2 * pair], *second = base + offsets[2 * pair + 1];
    const u32 pause = pauses[pair];
#pragma unroll 1
    for (u32 at = pair * repeats; at < (pair + 1) * repeats; at++) {
      asm volatile("discard.global.L2 [%0], 128; discard.global.L2 [%1], 128; fence.sc.gpu;"
                   :
                   : "l"((u64)first & ~127ull), "l"((u64)second & ~127ull)
                   : "memory");
      u32 idle = at;
#pragma unroll 1
      for (u32 step = 0; step < pause; step++) idle = noise(idle);
      *(volatile u32*)scratch = idle;
      u64 start;
      latencies[at] = timed_pair(first, second, start);
      clocks[at] = start;
    }
  }
  durations[sm_id()] = nanoseconds() - began;
}
#endif
