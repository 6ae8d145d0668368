// Microbenchmarks of loads that wait for each other, that are scattered or shared, and of partial stores.

// Each load gives the place of the next.
extern "C" __global__ void chase(const unsigned* links, unsigned* out, int steps) {
    unsigned thread = blockIdx.x * blockDim.x + threadIdx.x, at = thread;
#pragma unroll 1
    for (int step = 0; step < steps; ++step) at = links[at];
    out[thread] = at;
}

// Each warp loads one word, `stride` words after that of the warp before it.
extern "C" __global__ void touch(const unsigned* pool, unsigned* out, int stride) {
    unsigned warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    out[warp * 8] = pool[warp * stride];
}

// Scatters chunks of 2^`shift` vectors over a pool of `mask` + 1 vectors. A `factor` of 1 keeps their order.
__device__ __forceinline__ unsigned place(unsigned vector, int shift, unsigned factor, unsigned mask) {
    return (((vector >> shift) * factor << shift) | (vector & ((1 << shift) - 1))) & mask;
}

// Only the thread whose sum is `wanted` stores it, which keeps stores out of the time.
#define SCAN(name, load)                                                                                    \
    extern "C" __global__ void name(const uint4* pool, unsigned* out, int rounds, int shift, unsigned factor, \
                                    unsigned mask, unsigned wanted) {                                       \
        unsigned vector = blockIdx.x * rounds * 4 * blockDim.x + threadIdx.x, sum = 0;                      \
        _Pragma("unroll 1") for (int round = 0; round < rounds; ++round) {                                  \
            uint4 v[4];                                                                                     \
            _Pragma("unroll") for (int i = 0; i < 4; ++i, vector += blockDim.x)                             \
                asm volatile(load ".v4.u32 {%0, %1, %2, %3}, [%4];"                                         \
                             : "=r"(v[i].x), "=r"(v[i].y), "=r"(v[i].z), "=r"(v[i].w)                       \
                             : "l"(pool + place(vector, shift, factor, mask)));                             \
            _Pragma("unroll") for (int i = 0; i < 4; ++i) sum += v[i].x ^ v[i].y ^ v[i].z ^ v[i].w;         \
        }                                                                                                   \
        if (sum == wanted) *out = sum;                                                                      \
    }

SCAN(scan, "ld.global")
SCAN(scan_past_l1, "ld.global.cg")

// Each thread stores `rounds` words, and its neighbour's are `stride` words further on.
extern "C" __global__ void store_apart(unsigned* out, int rounds, int stride) {
    unsigned at = blockIdx.x * rounds * blockDim.x + threadIdx.x;
#pragma unroll 1
    for (int round = 0; round < rounds; ++round, at += blockDim.x) out[at * stride] = 1;
}
