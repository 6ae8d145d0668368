#include "vectors.cu"

// A warp for each row of the weights, and each token along y.
KERNEL gemv(const uint4* __restrict__ weights, const uint4* __restrict__ in, float* __restrict__ out) {
    const unsigned row = thread_in_grid() / 32, lane = threadIdx.x % 32, rows = gridDim.x * blockDim.x / 32;
    const uint4 *w = weights + row * HIDDEN_VECTORS + lane, *x = in + blockIdx.y * HIDDEN_VECTORS + lane;
    float sum = 0;
    UNROLL for (int v = 0; v < HIDDEN_VECTORS; v += 32) sum = dot(unpack(w[v]), unpack(x[v]), sum);
    sum = over_lanes(sum, Sum());
    if (lane == 0) out[blockIdx.y * rows + row] = sum;
}

// For many rows: a warp keeps the input in its registers while it takes `rows` of them.
KERNEL tall_gemv(const uint4* __restrict__ weights, const float4* __restrict__ in, float* __restrict__ out, int rows) {
    constexpr int EACH = HIDDEN_VECTORS / 32;
    const unsigned first = thread_in_grid() / 32 * rows, lane = threadIdx.x % 32;
    Eight x[EACH];
    UNROLL for (int v = 0; v < EACH; ++v) {
        const float4 a = in[2 * (32 * v + lane)], b = in[2 * (32 * v + lane) + 1];
        x[v] = {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
    }
#pragma unroll 1
    for (unsigned row = first; row < first + rows; ++row) {
        uint4 w[EACH];
        UNROLL for (int v = 0; v < EACH; ++v) w[v] = weights[row * HIDDEN_VECTORS + 32 * v + lane];
        float sum = 0;
        UNROLL for (int v = 0; v < EACH; ++v) sum = dot(unpack(w[v]), x[v], sum);
        sum = over_lanes(sum, Sum());
        if (lane == 0) out[row] = sum;
    }
}
