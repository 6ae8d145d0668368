// Times a step, which is one instruction or a short sequence, with clock stamps inside the kernel.
//
// A loop of twice as many steps is timed against a loop of `STEPS`, so the loop and the stamps cancel.

constexpr int STEPS = 16, ROUNDS = 16, SAMPLES = 8;

// What the steps work on. The compiler knows none of these values.
struct Operands {
    unsigned zero, one;
    unsigned shared;             // The address of 16 KiB of shared memory, aligned to 1 KiB.
    unsigned long long* global;  // 16 bytes for each thread.
};

// A step keeps its state in `x`, so that each needs the result of the one before.
struct Step {
    static constexpr int CHAINS = 4;  // The independent chains that a warp runs when a rate is timed.
    unsigned x;
    __device__ void start(const Operands& o, int chain) { x = threadIdx.x + chain + o.one; }
    __device__ void open() {}
    __device__ void close() {}
    __device__ unsigned result() const { return x; }
};

__device__ __forceinline__ unsigned stamp() {
    unsigned cycles;
    asm volatile("mov.u32 %0, %%clock;" : "=r"(cycles)::"memory");
    return cycles;
}

template <int COUNT, class S, int CHAINS>
__device__ __forceinline__ unsigned time_loop(S (&chains)[CHAINS], const Operands& o) {
    __syncthreads();
    unsigned start = stamp();
#pragma unroll 1
    for (unsigned round = 0; round < ROUNDS * o.one; ++round) {
        chains[0].open();
#pragma unroll
        for (int i = 0; i < COUNT; ++i) chains[i % CHAINS].run(o);
        chains[0].close();
    }
    __syncthreads();
    return stamp() - start;
}

// Writes the cycles of the short and the long loop for each sample. The first sample loads the code.
template <class S, int CHAINS>
__device__ __forceinline__ void time_steps(unsigned* cycles, unsigned long long* global, unsigned zero, unsigned one) {
    __shared__ unsigned words[17 * 256];
    for (int i = threadIdx.x; i < 17 * 256; i += blockDim.x) words[i] = zero;
    __syncthreads();
    Operands o = {zero, one, (unsigned(__cvta_generic_to_shared(words)) + 1023) & ~1023u, global};
    S chains[CHAINS];
#pragma unroll
    for (int chain = 0; chain < CHAINS; ++chain) chains[chain].start(o, chain);
#pragma unroll 1
    for (unsigned sample = 0; sample < SAMPLES * one; ++sample) {
        unsigned once = time_loop<STEPS>(chains, o), twice = time_loop<2 * STEPS>(chains, o);
        if (threadIdx.x == 0) cycles[2 * sample] = once, cycles[2 * sample + 1] = twice;
    }
#pragma unroll
    for (int chain = 0; chain < CHAINS; ++chain) global[2 * threadIdx.x + 1] += chains[chain].result();
}

#define TIMED(name, S, chains)                                                                        \
    extern "C" __global__ void __launch_bounds__(512)                                                 \
        name(unsigned* cycles, unsigned long long* global, unsigned zero, unsigned one) {             \
        time_steps<S, chains>(cycles, global, zero, one);                                             \
    }
