#include "vectors.cu"

constexpr float EPSILON = 1e-6f;

DEVICE uint4 normalised(Eight x, float mean_square, uint4 weights) {
    const float scale = rsqrtf(mean_square + EPSILON);
    const Eight weight = unpack(weights);
    UNROLL for (int i = 0; i < 8; ++i) x.at[i] *= scale * weight.at[i];
    return pack(x);
}

// A block for each token.
KERNEL rms_norm(const uint4* __restrict__ in, const uint4* __restrict__ weight, uint4* __restrict__ out) {
    const Eight x = unpack(in[thread_in_grid()]);
    out[thread_in_grid()] = normalised(x, over_block(dot(x, x), Sum()) / HIDDEN, weight[threadIdx.x]);
}

// In place: the residual takes the sum, and the hidden state the sum's norm.
KERNEL add_rms_norm(uint4* __restrict__ hidden, uint4* __restrict__ residual, const uint4* __restrict__ weight) {
    const unsigned at = thread_in_grid();
    Eight x = unpack(hidden[at]);
    const Eight earlier = unpack(residual[at]);
    UNROLL for (int i = 0; i < 8; ++i) x.at[i] += earlier.at[i];
    residual[at] = pack(x);
    hidden[at] = normalised(x, over_block(dot(x, x), Sum()) / HIDDEN, weight[threadIdx.x]);
}

// In place, half a warp for each query or key head. `weights` holds the queries' and then the keys'.
KERNEL qk_norm(uint4* __restrict__ qkv, const uint4* __restrict__ weights) {
    const unsigned at = thread_in_grid();
    uint4* mine = qkv + blockIdx.y * ROW_HEADS * HEAD_VECTORS + at;
    const uint4 weight = weights[(at >= QUERY_HEADS * HEAD_VECTORS) * HEAD_VECTORS + at % HEAD_VECTORS];
    const Eight x = unpack(*mine);
    *mine = normalised(x, over_lanes<HEAD_VECTORS>(dot(x, x), Sum()) / HEAD, weight);
}
