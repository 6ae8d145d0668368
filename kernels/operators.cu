// PTX's cache operators, for programs that ask what each leaves in L1. None is timed.

// atlas_data/cache/operations.py holds the same numbers.
enum Operator {
  LD_CA = 16, LD_CG, LD_CS, LD_LU, LD_CV, LD_NC, LD_EVICT_FIRST, LD_EVICT_LAST, LD_NO_ALLOCATE, LD_ACQUIRE,
  ST_WB, ST_CG, ST_CS, ST_WT, FENCE_CTA, FENCE_GPU, MARK, PEEK
};

// Waits for this thread's writes. Unlike __threadfence, it leaves L1 as it is.
__device__ __forceinline__ void release() {
  asm volatile("st.release.gpu.shared.u32 [%0], 0;" ::"r"(shared_address(scratch)) : "memory");
}

// Gives the value read, for PEEK.
__device__ __forceinline__ u32 operate(u32 op, const char* address) {
  u32 value = 0;
#define READ(OP, PTX) \
  case OP: asm volatile(PTX ".u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory"); break;
#define WRITE(OP, PTX, VALUE) \
  case OP: asm volatile(PTX ".u32 [%0], %1;" ::"l"(address), "r"(VALUE) : "memory"); release(); break;
  switch (op) {
    READ(LD_CA, "ld.global.ca")
    READ(LD_CG, "ld.global.cg")
    READ(LD_CS, "ld.global.cs")
    READ(LD_LU, "ld.global.lu")
    READ(LD_CV, "ld.global.cv")
    READ(LD_NC, "ld.global.nc")
    READ(LD_EVICT_FIRST, "ld.global.L1::evict_first")
    READ(LD_EVICT_LAST, "ld.global.L1::evict_last")
    READ(LD_NO_ALLOCATE, "ld.global.L1::no_allocate")
    READ(LD_ACQUIRE, "ld.acquire.gpu.global")
    READ(PEEK, "ld.global")
    WRITE(ST_WB, "st.global.wb", 0)
    WRITE(ST_CG, "st.global.cg", 0)
    WRITE(ST_CS, "st.global.cs", 0)
    WRITE(ST_WT, "st.global.wt", 0)
    WRITE(MARK, "st.relaxed.gpu.global", 1)
    case FENCE_CTA: __threadfence_block(); break;
    case FENCE_GPU: __threadfence(); break;
  }
  ((volatile u32*)scratch)[0] = value;
  return op == PEEK ? value : 0;
}
