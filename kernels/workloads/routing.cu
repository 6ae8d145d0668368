#include "vectors.cu"

// Eight threads share a token's logits. They pick its experts one by one, and the softmax is over those.
KERNEL moe_top_k(const float4* __restrict__ logits, int* __restrict__ experts, float* __restrict__ weights) {
    constexpr int EACH = EXPERTS / CHOSEN;
    const unsigned at = thread_in_grid(), lane = at % CHOSEN;
    float x[EACH];
    UNROLL for (int v = 0; v < EACH / 4; ++v) {
        const float4 four = logits[at * (EACH / 4) + v];
        x[4 * v] = four.x, x[4 * v + 1] = four.y, x[4 * v + 2] = four.z, x[4 * v + 3] = four.w;
    }
    float ceiling = 1e30f, logit = 0;
    int expert = 0;
#pragma unroll 1
    for (int rank = 0; rank < CHOSEN; ++rank) {
        float best = -1e30f;
        int place = 0;
        UNROLL for (int i = 0; i < EACH; ++i) {
            if (x[i] < ceiling && x[i] > best) best = x[i], place = i;
        }
        ceiling = over_lanes<CHOSEN>(best, Max());
        const int winner = over_lanes<CHOSEN>(best == ceiling ? lane * EACH + place : 0, Max());
        if (rank == lane) logit = ceiling, expert = winner;
    }
    const float weight = __expf(logit - over_lanes<CHOSEN>(logit, Max()));
    experts[at] = expert;
    weights[at] = __fdividef(weight, over_lanes<CHOSEN>(weight, Sum()));
}

// A block for each row of the output, in which tokens are sorted by expert.
KERNEL moe_permute(const uint4* __restrict__ hidden, const int* __restrict__ tokens, uint4* __restrict__ out) {
    out[thread_in_grid()] = hidden[tokens[blockIdx.x] * HIDDEN_VECTORS + threadIdx.x];
}

// Each token, along y, sums the rows that its experts gave.
KERNEL moe_combine(
    const uint4* __restrict__ sorted, const int* __restrict__ rows, const float* __restrict__ weights,
    uint4* __restrict__ out) {
    Eight sum = {};
    UNROLL for (int rank = 0; rank < CHOSEN; ++rank) {
        const Eight x = unpack(sorted[rows[blockIdx.y * CHOSEN + rank] * HIDDEN_VECTORS + thread_in_grid()]);
        const float weight = weights[blockIdx.y * CHOSEN + rank];
        UNROLL for (int i = 0; i < 8; ++i) sum.at[i] = fmaf(weight, x.at[i], sum.at[i]);
    }
    out[blockIdx.y * HIDDEN_VECTORS + thread_in_grid()] = pack(sum);
}
