#include "vectors.cu"

// 4-bit weights count from -8, and each 128 of a row share a scale.
constexpr int GROUP = 128;

DEVICE Eight nibbles(unsigned word) {
    Eight values;
    UNROLL for (int i = 0; i < 8; ++i) values.at[i] = int(word >> 4 * i & 15) - 8;
    return values;
}

// A block for each token, which gets a scale of its own.
KERNEL quantise_int8(const uint4* __restrict__ in, uint2* __restrict__ out, float* __restrict__ scales) {
    const Eight x = unpack(in[thread_in_grid()]);
    float largest = 0;
    UNROLL for (int i = 0; i < 8; ++i) largest = fmaxf(largest, fabsf(x.at[i]));
    largest = over_block(largest, Max());
    const float inverse = __fdividef(127, largest);
    // Masking each byte would make a `prmt`, which the simulator gets wrong for negative numbers.
    unsigned words[2] = {};
    UNROLL for (int i = 0; i < 8; ++i) words[i / 4] |= __float2uint_rn(x.at[i] * inverse + 128) << i % 4 * 8;
    out[thread_in_grid()] = make_uint2(words[0] ^ 0x80808080, words[1] ^ 0x80808080);
    if (threadIdx.x == 0) scales[blockIdx.x] = largest * (1.0f / 127);
}

KERNEL dequantise_int4(
    const unsigned* __restrict__ weights, const unsigned short* __restrict__ scales, uint4* __restrict__ out) {
    const unsigned at = thread_in_grid();
    Eight values = nibbles(weights[at]);
    const float scale = widen(scales[at / (GROUP / 8)]);
    UNROLL for (int i = 0; i < 8; ++i) values.at[i] *= scale;
    out[at] = pack(values);
}

// A warp for each row. The block stages the input in shared memory.
KERNEL gemv_int4(
    const unsigned* __restrict__ weights, const unsigned short* __restrict__ scales, const uint4* __restrict__ in,
    float* __restrict__ out) {
    __shared__ uint4 x[HIDDEN_VECTORS];
    x[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    const unsigned row = thread_in_grid() / 32, lane = threadIdx.x % 32, first = row * HIDDEN_VECTORS + lane;
    const unsigned* w = weights + first;
    const unsigned short* scale = scales + first / (GROUP / 8);
    float sum = 0;
    UNROLL for (int v = 0; v < HIDDEN_VECTORS; v += 32) {
        sum = fmaf(dot(nibbles(w[v]), unpack(x[v + lane])), widen(scale[v / (GROUP / 8)]), sum);
    }
    sum = over_lanes(sum, Sum());
    if (lane == 0) out[row] = sum;
}
