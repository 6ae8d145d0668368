// One timed access: a clock read, the access, a shared-memory store that waits for its result, a clock read.
// engine/devices/cuda/audit.py checks that the compiler left just that.

// scratch[0..1] takes those stores, scratch[2] stays zero and scratch[3] points to it.
constexpr int SINK_WORDS = 4;

__device__ __forceinline__ void prepare_sink() {
  scratch[2] = 0;
  scratch[3] = shared_address(scratch + 2);
}

// An address that is mixed with a loaded zero and stored is finished before the clock is read. The loads are
// scoped, since ptxas moves a plain or .cg load above the clock read even when it is volatile.
#define TIMED(ACCESS)                                         \
  asm volatile(                                               \
      "{ .reg .u32 value; .reg .u64 target;\n"                \
      "ld.volatile.shared.u32 value, [%3 + 8];\n"             \
      "cvt.u64.u32 target, value;\n"                          \
      "xor.b64 target, target, %2;\n"                         \
      "st.volatile.shared.u64 [%3], target;\n"                \
      "ld.volatile.shared.u32 value, [%3 + 8];\n"             \
      "st.volatile.shared.u32 [%3], value;\n"                 \
      "mov.u64 %0, %%clock64;\n" ACCESS                       \
      "st.volatile.shared.u32 [%3], value;\n"                 \
      "mov.u64 %1, %%clock64; }"                              \
      : "=l"(start), "=l"(end)                                \
      : "l"(address), "r"(shared_address(scratch)), "l"(hint) \
      : "memory")

template <Op op>
__device__ __forceinline__ u64 eviction_hint() {
  u64 hint = 0;
#if __CUDA_ARCH__ >= 800
  if (op == EVICT_FIRST) asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(hint));
  if (op == EVICT_LAST) asm("createpolicy.fractional.L2::evict_last.b64 %0;" : "=l"(hint));
#endif
  return hint;
}

template <Op op>
__device__ __forceinline__ u32 timed(const char* address) {
  u64 start = 0, end = 0;
  const u64 hint = eviction_hint<op>();
  if constexpr (op == LOAD) TIMED("ld.relaxed.gpu.global.u32 value, [target];\n");
  if constexpr (op == LOAD_L1) TIMED("ld.relaxed.cta.global.u32 value, [target];\n");
  if constexpr (op == ATOMIC) TIMED("atom.relaxed.gpu.global.add.u32 value, [target], value;\n");
  if constexpr (op == SHARED) TIMED("ld.volatile.shared.u32 value, [%3 + 8];\n");
  if constexpr (op == CONTROL)
    TIMED("ld.volatile.shared.u32 value, [%3 + 12];\n"
          "ld.volatile.shared.u32 value, [value];\n");
#if __CUDA_ARCH__ >= 800
  if constexpr (op == EVICT_FIRST || op == EVICT_LAST)
    TIMED("ld.relaxed.gpu.global.L2::cache_hint.u32 value, [target], %4;\n");
#endif
  return min(end - start, 0xFFFFull);
}
