// Microbenchmarks of starting blocks, of an SM's pipelines, and of atomics.

// The least that a useful block does: it reads a parameter, and stores.
extern "C" __global__ void mark_block(float* out) {
    if (threadIdx.x == blockDim.x - 1) out[blockIdx.x * 32] = 1.0f;
}

// Each step needs the last one's result. One warp shows a latency, and a full block a throughput. `one` is 1,
// which the compiler does not know.
#define CHAIN(name, steps, step)                                         \
    extern "C" __global__ void name(float* out, int rounds, float one) { \
        float x = one;                                                   \
        _Pragma("unroll 1") for (int round = 0; round < rounds; ++round) { \
            _Pragma("unroll") for (int i = 0; i < steps; ++i) step;      \
        }                                                                \
        out[blockIdx.x * blockDim.x + threadIdx.x] = x;                  \
    }

__device__ __forceinline__ float fma_step(float x, float one) {
    asm volatile("fma.rn.f32 %0, %0, %1, %1;" : "+f"(x) : "f"(one));
    return x;
}

__device__ __forceinline__ float sfu_step(float x) {
    asm volatile("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

__device__ __forceinline__ float divide_step(float x, float one) {
    asm volatile("div.rn.f32 %0, %0, %1;" : "+f"(x) : "f"(one));
    return x;
}

__device__ __forceinline__ float shuffle_step(float x) {
    int bits = __float_as_int(x), other;
    asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, -1;" : "=r"(other) : "r"(bits));
    return __int_as_float(other);
}

// The sum keeps the compiler from joining two conversions.
__device__ __forceinline__ float convert_step(float x, float one) {
    unsigned short half;
    asm volatile("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
    asm volatile("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(half));
    return x + one;
}

CHAIN(fma_chain, 64, x = fma_step(x, one))
CHAIN(branch_chain, 1, x = fma_step(x, one))
CHAIN(sfu_chain, 16, x = sfu_step(x))
CHAIN(divide_chain, 8, x = divide_step(x, one))
CHAIN(convert_chain, 16, x = convert_step(x, one))
CHAIN(barrier_chain, 16, __syncthreads())
CHAIN(code_chain, 2048, x = fma_step(x, one))

// Lanes differ, or the compiler would drop the shuffles. An even count of them brings each value home.
extern "C" __global__ void shuffle_chain(float* out, int rounds, float one) {
    float x = one * threadIdx.x;
#pragma unroll 1
    for (int round = 0; round < rounds; ++round) {
#pragma unroll
        for (int i = 0; i < 16; ++i) x = shuffle_step(x);
    }
    out[threadIdx.x] = x;
}

// Threads whose numbers agree under `mask` read the same vector.
extern "C" __global__ void shared_vectors(float* out, int rounds, int mask) {
    __shared__ float4 vectors[1024];
    vectors[threadIdx.x] = make_float4(1, 1, 1, 1);
    __syncthreads();
    float sum = 0;
#pragma unroll 1
    for (int round = 0; round < rounds; ++round) {
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            float4 v = vectors[32 * (round + i) + (threadIdx.x & mask)];
            sum = fmaf(v.x, v.y, fmaf(v.z, v.w, sum));
        }
    }
    out[threadIdx.x] = sum;
}

extern "C" __global__ void global_atomics(int* counters, int mask) {
    atomicAdd(counters + ((blockIdx.x * blockDim.x + threadIdx.x) & mask), 1);
}
