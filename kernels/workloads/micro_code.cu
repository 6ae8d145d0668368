// Microbenchmarks of instruction fetch, of waves of blocks, and of reductions.

#define FOUR(code) code code code code
#define STEPS_4 "fma.rn.f32 %0, %0, %4, %4; fma.rn.f32 %1, %1, %4, %4; fma.rn.f32 %2, %2, %4, %4; fma.rn.f32 %3, %3, %4, %4;"
#define RUN(steps) asm volatile(steps : "+f"(a), "+f"(b), "+f"(c), "+f"(d) : "f"(one))

// The first round runs code that is in no cache, and the second runs it warm. `one` is 1, which the compiler does
// not know.
#define ROUNDS(name, pieces, piece)                                          \
    extern "C" __global__ void name(float* out, int rounds, float one) {     \
        float a = 0, b = one, c = 2 * one, d = 3 * one;                      \
        _Pragma("unroll 1") for (int round = 0; round < rounds; ++round) {   \
            _Pragma("unroll") for (int i = 0; i < pieces; ++i) { piece; }    \
        }                                                                    \
        out[blockIdx.x * blockDim.x + threadIdx.x] = a + b + c + d;          \
    }

// 32 KiB of instructions in a straight line.
ROUNDS(straight_code, 32, RUN(FOUR(FOUR(STEPS_4))))

// 16 jumps, each over 4 KiB of instructions that never run.
ROUNDS(jumping_code, 16, RUN(STEPS_4); if (a < 0) RUN(FOUR(FOUR(FOUR(STEPS_4)))))

// A wave of these blocks takes the pause, and the time from a block's store to the start of the next in its place.
// One warp pauses and the others wait for it, so that the schedulers stay free.
extern "C" __global__ void pause_block(float* out, int cycles) {
    unsigned start = clock();
    float* own = out + blockIdx.x * 32 + threadIdx.x;
    if (threadIdx.x < 32) {
        while (unsigned(clock()) - start < cycles) {}
        *own = 1.0f;
    }
    __syncthreads();
}

// A warp adds to a whole line at a time, and to another one in each pass.
extern "C" __global__ void reduce_stream(float* sums, int passes) {
    unsigned count = gridDim.x * blockDim.x, at = blockIdx.x * blockDim.x + threadIdx.x;
#pragma unroll 4
    for (int pass = 0; pass < passes; ++pass) atomicAdd(sums + ((at + pass * 7 * blockDim.x) & (count - 1)), 1.0f);
}
