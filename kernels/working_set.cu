// One thread reads a working set through L1. The kernel needs no shared memory, so any carve-out can be tried.

// The offsets of the lines are the XORs of these vectors, in Gray-code order.
struct Basis {
  u32 vectors[16];
};

// A small L1 can take many passes to hold a working set that fits, whereas one line too many misses in every pass.
constexpr u32 MAX_CYCLES = 4000000;
// The first control pass warms the caches. A stall in the control would hide a miss, so the fastest one counts.
constexpr u32 CONTROL_PASSES = 4, MIN_PASSES = CONTROL_PASSES + 3;

// `out` is how much longer the fastest pass takes than a control pass, which makes as many hits on one line.
extern "C" __global__ void working_set(const char* base, const __grid_constant__ Basis basis, u32 count, u32 zero,
                                       int* out) {
  u32 control = ~0u - 1, fastest = ~0u, spent = 0;
#pragma unroll 1
  for (u32 pass = 0; fastest > control && (pass < MIN_PASSES || spent < MAX_CYCLES); pass++) {
    const u32 moves = pass < CONTROL_PASSES ? zero : ~zero;
    u32 offset = 0;
    const u64 start = cycles();
#pragma unroll 1
    for (u32 i = 1; i <= count; i++) {
      u32 value;
      asm volatile("ld.relaxed.cta.global.u32 %0, [%1];" : "=r"(value) : "l"(base + offset) : "memory");
      offset ^= (basis.vectors[__ffs(i) - 1] & moves) | (value & zero);
    }
    const u32 elapsed = cycles() - start + (offset & zero);
    if (pass < CONTROL_PASSES) control = min(control, elapsed);
    else fastest = min(fastest, elapsed), spent += elapsed;
  }
  *out = fastest - control;
}
