// The steps whose latency and issue interval are timed. Each is written so that ptxas keeps it as it is.
#include "pipeline_timer.cu"

#define STEP(name, ptx)                                                                          \
    struct name : Step {                                                                         \
        __device__ void run(const Operands& o) { asm volatile(ptx : "+r"(x) : "r"(o.one)); }     \
    };

STEP(Alu, "shf.l.wrap.b32 %0, %0, %1, %0;")
STEP(Imad, "mad.lo.u32 %0, %0, %0, %1;")
STEP(Mixed, "shf.l.wrap.b32 %0, %0, %1, %0; mad.lo.u32 %0, %0, %0, %1;")
STEP(Fp32, "fma.rn.f32 %0, %0, %0, %1;")
STEP(Fp16, "fma.rn.f16x2 %0, %0, %0, %1;")
STEP(Bf16, "fma.rn.bf16x2 %0, %0, %0, %1;")
STEP(Mufu, "ex2.approx.ftz.f32 %0, %0;")
STEP(Convert, "cvt.rzi.ftz.s32.f32 %0, %0;")
STEP(Pack, "cvt.rn.f16x2.f32 %0, %0, %1;")
STEP(IntToFloat, "cvt.rn.f32.s32 %0, %0;")
STEP(Shuffle, "shfl.sync.bfly.b32 %0, %0, 1, 31, -1;")
STEP(Guard, "{ .reg .pred p; setp.ne.u32 p, %0, %1; @p fma.rn.f32 %0, %0, %0, %1; }")

struct Vote : Step {
    __device__ void run(const Operands&) { x = __ballot_sync(~0u, x > threadIdx.x); }
};

struct Redux : Step {
    __device__ void run(const Operands&) {
        asm volatile("redux.sync.add.u32 %0, %1, -1;" : "=r"(x) : "r"(x ^ threadIdx.x));
    }
};

struct ImadWide : Step {
    unsigned y = 1;
    __device__ void run(const Operands&) {
        asm volatile("{ .reg .b64 w; mul.wide.u32 w, %0, %1; mov.b64 {%0, %1}, w; }" : "+r"(x), "+r"(y));
    }
};

struct Fp64 : Step {
    double wide;
    __device__ void start(const Operands& o, int chain) { wide = threadIdx.x + chain + o.one; }
    __device__ void run(const Operands&) { asm volatile("fma.rn.f64 %0, %0, %0, %0;" : "+d"(wide)); }
    __device__ unsigned result() const { return __double2hiint(wide); }
};

// Constant memory holds zeros, so each load gives the next one's offset.
__constant__ unsigned zeros[64];

struct Ldc : Step {
    __device__ void start(const Operands& o, int chain) { x = (threadIdx.x + chain) * o.zero; }
    __device__ void run(const Operands&) { x = *(const unsigned*)((const char*)zeros + x); }
};

struct Uldc : Ldc {
    __device__ void start(const Operands& o, int chain) { x = (chain + 1) * o.zero; }
};

// The result is the offset of a constant, which keeps the chain in uniform registers.
struct Uniform : Uldc {
    __device__ void run(const Operands& o) { x = __funnelshift_l(x, o.zero, x); }
    __device__ void close() { x = zeros[x]; }
};

// Each lane's word holds its own address. `SPREAD` is the bytes from one lane's address to the next.
template <int SPREAD>
struct SharedStep : Step {
    __device__ void start(const Operands& o, int chain) {
        x = o.shared + 512 * chain + SPREAD * (threadIdx.x % 32) + threadIdx.x * o.zero;
        asm volatile("st.volatile.shared.u32 [%0], %0;" ::"r"(x) : "memory");
    }
};

#define SHARED_STEP(name, spread, ptx)                                                                 \
    struct name : SharedStep<spread> {                                                                 \
        __device__ void run(const Operands& o) {                                                       \
            asm volatile("{ .reg .b32 a, b, c; " ptx " }" : "+r"(x) : "r"(o.zero) : "memory");         \
        }                                                                                              \
    };

SHARED_STEP(Lds32, 4, "ld.volatile.shared.u32 %0, [%0];")
SHARED_STEP(Lds64, 8, "ld.volatile.shared.v2.u32 {%0, a}, [%0];")
SHARED_STEP(Lds128, 16, "ld.volatile.shared.v4.u32 {%0, a, b, c}, [%0];")
SHARED_STEP(Lds128Broadcast, 0, "ld.volatile.shared.v4.u32 {%0, a, b, c}, [%0];")
SHARED_STEP(Sts128, 16, "st.volatile.shared.v4.u32 [%0], {%0, %1, %1, %1};")
SHARED_STEP(Atoms, 4, "atom.shared.or.b32 %0, [%0], %1;")
SHARED_STEP(AtomsConflict, 0, "atom.shared.or.b32 %0, [%0], %1;")

// A lane receives a word of the row that lane `lane / 4` addresses, so every word of a row holds an address.
struct Ldsm : Step {
    __device__ void start(const Operands& o, int chain) {
        x = o.shared + 512 * chain + 16 * (threadIdx.x % 32);
        unsigned word = o.shared + 512 * chain + 4 * (threadIdx.x % 32);
        asm volatile("st.volatile.shared.u32 [%0], %1;" ::"r"(word), "r"(x) : "memory");
    }
    __device__ void run(const Operands&) {
        asm volatile("{ .reg .b32 a, b, c; ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, a, b, c}, [%0]; }"
                     : "+r"(x)::"memory");
    }
};

// Each thread's 16 bytes start with their own address, and stay in L1. Using both halves keeps the load wide.
struct Ldg128 : Step {
    unsigned long long at, other;
    __device__ void start(const Operands& o, int chain) {
        at = (unsigned long long)(o.global + 2 * threadIdx.x);
        o.global[2 * threadIdx.x] = at, o.global[2 * threadIdx.x + 1] = 0;
        at += 16ull * chain * o.zero;
    }
    __device__ void run(const Operands&) {
        asm volatile("ld.relaxed.cta.global.v2.u64 {%0, %1}, [%0];" : "+l"(at), "=l"(other)::"memory");
        at ^= other;
    }
    __device__ unsigned result() const { return at; }
};

// A branch on a value just computed. The loop's body never runs again, so the branch falls through.
struct Branch : Step {
    static constexpr int CHAINS = 1;
    __device__ void start(const Operands& o, int) { x = o.one; }
    __device__ void run(const Operands& o) {
        asm volatile("{ .reg .pred p; again: .pragma \"nounroll\"; mad.lo.u32 %0, %0, %0, %1;"
                     "setp.eq.u32 p, %0, %1; @p bra.uni again; }" : "+r"(x) : "r"(o.zero));
    }
};

// The same, but the branch is taken and skips a loop.
#define SKIP(branch)                                                                                       \
    asm volatile("{ .reg .pred p; mad.lo.u32 %0, %0, %0, %1; setp.ne.u32 p, %0, %1; @p " branch " past;"   \
                 "again: .pragma \"nounroll\"; ld.volatile.shared.u32 %0, [%0]; setp.eq.u32 p, %0, 7;"     \
                 "@p " branch " again; past: }" : "+r"(x) : "r"(o.zero))

struct Jump : Branch {
    __device__ void run(const Operands& o) { SKIP("bra.uni"); }
};

// The lanes might part here, so the branch lies between BSSY and BSYNC.
struct Reconverge : Branch {
    __device__ void start(const Operands& o, int) { x = o.one + threadIdx.x * o.zero; }
    __device__ void run(const Operands& o) { SKIP("bra"); }
};

// A special register takes no input, so a branch that needs its value keeps the reads apart.
struct Special : Branch {
    __device__ void run(const Operands& o) {
        asm volatile("{ .reg .pred p; .reg .b32 s; again: .pragma \"nounroll\"; mov.u32 s, %%warpid;"
                     "mad.lo.u32 %0, s, %1, %0; setp.eq.u32 p, %0, %1; @p bra.uni again; }" : "+r"(x) : "r"(o.zero));
    }
};

struct Barrier : Step {
    __device__ void run(const Operands&) { __syncthreads(); }
};

struct Fence : Step {
    __device__ void run(const Operands&) { __threadfence(); }
};

struct StoreFence : Step {
    __device__ void run(const Operands& o) {
        o.global[threadIdx.x] = x;
        __threadfence();
    }
};

struct Mma : Step {
    float sums[4] = {};
    __device__ void start(const Operands& o, int chain) { x = threadIdx.x * o.zero, sums[0] = chain; }
    __device__ void run(const Operands&) {
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %4, %4, %4},"
                     "{%4, %4}, {%0, %1, %2, %3};"
                     : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(x));
    }
    __device__ unsigned result() const { return sums[0] + sums[1] + sums[2] + sums[3]; }
};
