// Microbenchmarks of constants that no cache holds yet.

__constant__ int links[4096];

extern "C" __global__ void constant_chain(int* out, int steps) {
    int at = threadIdx.x / 1024;
#pragma unroll 1
    for (int step = 0; step < steps; ++step) at = links[at];
    out[blockIdx.x * blockDim.x + threadIdx.x] = at;
}

// All threads read the same constants in order, as they would a filter's weights.
#define SUM(words)                                                                                 \
    extern "C" __global__ void constant_sum_##words(int* out, int rounds) {                        \
        int sum = 0;                                                                               \
        _Pragma("unroll 1") for (int round = 0; round < rounds; ++round) {                         \
            _Pragma("unroll") for (int i = 0; i < words; ++i) sum += links[words * round + i] | threadIdx.x; \
        }                                                                                          \
        out[blockIdx.x * blockDim.x + threadIdx.x] = sum;                                          \
    }

SUM(16)
SUM(128)
