// One thread goes round some lines through L1. The kernel needs no shared memory, so any carve-out can be tried.

// The lines' offsets are XORs of these, in Gray-code order.
struct Basis {
  u32 vectors[16];
};

// A small L1 can take many laps to settle on lines that fit it, whereas one line too many misses in every lap.
constexpr u32 PATIENCE_CYCLES = 4000000;
constexpr u32 CONTROL_LAPS = 2, FEWEST_LAPS = CONTROL_LAPS + 3;

// `out` is how much longer the fastest lap takes than as many hits on one line.
extern "C" __global__ void lap(const char* base, const __grid_constant__ Basis basis, u32 count, u32 zero, int* out) {
  u32 control = 0, fastest = ~0u, spent = 0;
#pragma unroll 1
  for (u32 pass = 0; fastest > control && (pass < FEWEST_LAPS || spent < PATIENCE_CYCLES); pass++) {
    const u32 moves = pass < CONTROL_LAPS ? zero : ~zero;
    u32 offset = 0;
    const u64 start = cycles();
#pragma unroll 1
    for (u32 i = 1; i <= count; i++) {
      u32 value;
      asm volatile("ld.relaxed.cta.global.u32 %0, [%1];" : "=r"(value) : "l"(base + offset) : "memory");
      offset ^= (basis.vectors[__ffs(i) - 1] & moves) | (value & zero);
    }
    const u32 elapsed = cycles() - start + (offset & zero);
    spent += elapsed;
    if (pass < CONTROL_LAPS) control = elapsed;
    else fastest = min(fastest, elapsed);
  }
  *out = fastest - control;
}
