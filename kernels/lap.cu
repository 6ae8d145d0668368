// One thread goes round some lines through L1. The kernel needs no shared memory, so any carve-out can be tried.

// The lines' offsets are XORs of these, in Gray-code order.
struct Basis {
  u32 vectors[16];
};

// `out` is how much longer a warm lap takes than as many hits on one line.
extern "C" __global__ void lap(const char* base, const __grid_constant__ Basis basis, u32 count, u32 zero, int* out) {
  u32 control = 0, elapsed = 0;
#pragma unroll 1
  for (u32 pass = 0; pass < 4; pass++) {
    const u32 moves = pass < 2 ? zero : ~zero;
    u32 offset = 0;
    const u64 start = cycles();
#pragma unroll 1
    for (u32 i = 1; i <= count; i++) {
      u32 value;
      asm volatile("ld.relaxed.cta.global.u32 %0, [%1];" : "=r"(value) : "l"(base + offset) : "memory");
      offset ^= (basis.vectors[__ffs(i) - 1] & moves) | (value & zero);
    }
    elapsed = cycles() - start + (offset & zero);
    if (pass == 1) control = elapsed;
  }
  *out = elapsed - control;
}
