// Half-precision storage, and reductions. All of it also runs in the simulator, which lacks bf16 and gets
// CUDA's own shuffles wrong.

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define KERNEL extern "C" __global__ void

// Qwen3-30B-A3B.
constexpr int HIDDEN = 2048, HEAD = 128, QUERY_HEADS = 32, KV_HEADS = 4, EXPERTS = 128, CHOSEN = 8, WIDTH = 768;
// A thread moves 16 bytes at a time: a vector of 8 halves.
constexpr int HIDDEN_VECTORS = HIDDEN / 8, HEAD_VECTORS = HEAD / 8;
// A token's queries, keys and values lie in one row, as the fused projection leaves them.
constexpr int ROTATED_HEADS = QUERY_HEADS + KV_HEADS, ROW_HEADS = ROTATED_HEADS + KV_HEADS;

struct Eight {
    float at[8];
};

DEVICE float widen(unsigned short half) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
}

DEVICE Eight unpack(uint4 vector) {
    const unsigned words[4] = {vector.x, vector.y, vector.z, vector.w};
    Eight values;
    UNROLL for (int i = 0; i < 4; ++i) {
        unsigned short low, high;
        asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(words[i]));
        values.at[2 * i] = widen(low);
        values.at[2 * i + 1] = widen(high);
    }
    return values;
}

DEVICE uint4 pack(const Eight& values) {
    unsigned words[4];
    UNROLL for (int i = 0; i < 4; ++i) {
        unsigned short low, high;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(low) : "f"(values.at[2 * i]));
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(high) : "f"(values.at[2 * i + 1]));
        asm("mov.b32 %0, {%1, %2};" : "=r"(words[i]) : "h"(low), "h"(high));
    }
    return make_uint4(words[0], words[1], words[2], words[3]);
}

DEVICE float dot(const Eight& a, const Eight& b, float sum = 0) {
    UNROLL for (int i = 0; i < 8; ++i) sum = fmaf(a.at[i], b.at[i], sum);
    return sum;
}

DEVICE int exchange(int value, int lanes_apart) {
    int other;
    asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=r"(other) : "r"(value), "r"(lanes_apart));
    return other;
}

DEVICE float exchange(float value, int lanes_apart) {
    return __int_as_float(exchange(__float_as_int(value), lanes_apart));
}

struct Sum {
    DEVICE float operator()(float a, float b) const { return a + b; }
};

struct Max {
    DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Over each group of `LANES` neighbours. All of them get the result.
template <int LANES = 32, class Combine>
DEVICE float over_lanes(float value, Combine combine) {
    UNROLL for (int apart = LANES / 2; apart; apart /= 2) value = combine(value, exchange(value, apart));
    return value;
}

// Over a block of 256 threads, once in a kernel.
template <class Combine>
DEVICE float over_block(float value, Combine combine) {
    __shared__ float of_warp[8];
    value = over_lanes(value, combine);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    return over_lanes<8>(of_warp[threadIdx.x % 8], combine);
}

DEVICE unsigned thread_in_grid() { return blockIdx.x * blockDim.x + threadIdx.x; }
