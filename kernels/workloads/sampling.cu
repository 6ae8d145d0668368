#include "vectors.cu"

constexpr int CONTEXT = 1024, VOCABULARY = 151936;

// A warp keeps a row of attention scores in its registers.
KERNEL score_softmax(const uint4* __restrict__ scores, uint4* __restrict__ out) {
    constexpr int EACH = CONTEXT / 8 / 32;
    const unsigned first = thread_in_grid() / 32 * (CONTEXT / 8) + threadIdx.x % 32;
    Eight x[EACH];
    float largest = -1e30f, sum = 0;
    UNROLL for (int v = 0; v < EACH; ++v) {
        x[v] = unpack(scores[first + 32 * v]);
        UNROLL for (int i = 0; i < 8; ++i) largest = fmaxf(largest, x[v].at[i]);
    }
    largest = over_lanes(largest, Max());
    UNROLL for (int v = 0; v < EACH; ++v) {
        UNROLL for (int i = 0; i < 8; ++i) sum += x[v].at[i] = __expf(x[v].at[i] - largest);
    }
    const float scale = __fdividef(1, over_lanes(sum, Sum()));
    UNROLL for (int v = 0; v < EACH; ++v) {
        UNROLL for (int i = 0; i < 8; ++i) x[v].at[i] *= scale;
        out[first + 32 * v] = pack(x[v]);
    }
}

struct __align__(8) Best {
    float logit;
    int token;

    DEVICE void offer(float other, int its_token) {
        if (other > logit) logit = other, token = its_token;
    }

    DEVICE void join_warp() {
        UNROLL for (int apart = 16; apart; apart /= 2) offer(exchange(logit, apart), exchange(token, apart));
    }
};

// Greedy sampling. 32 blocks share a sequence's logits, and the last to finish picks among their bests.
KERNEL vocabulary_argmax(const float4* __restrict__ logits, Best* bests, unsigned* finished, int* tokens) {
    __shared__ Best of_warp[8];
    Best best = {-1e30f, 0};
    UNROLL for (int round = 0; round * 32 * 256 < VOCABULARY / 4; ++round) {
        const int at = round * 32 * 256 + thread_in_grid();
        const float4 v = logits[blockIdx.y * (VOCABULARY / 4) + min(at, VOCABULARY / 4 - 1)];
        const float four[4] = {v.x, v.y, v.z, v.w};
        UNROLL for (int i = 0; i < 4; ++i) best.offer(four[i], 4 * min(at, VOCABULARY / 4 - 1) + i);
    }
    best.join_warp();
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = best;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    best = of_warp[threadIdx.x % 8];
    best.join_warp();
    int earlier = 0;
    if (threadIdx.x == 0) {
        bests[blockIdx.y * 32 + blockIdx.x] = best;
        __threadfence();
        earlier = atomicAdd(finished + blockIdx.y, 1);
    }
    if (over_lanes(earlier, Max()) < 31) return;
    const volatile Best* theirs = bests + blockIdx.y * 32 + threadIdx.x;
    best = {theirs->logit, theirs->token};
    best.join_warp();
    if (threadIdx.x == 0) tokens[blockIdx.y] = best.token;
}

// The first pass of a radix top-k: counts a sequence's logits by the leading byte of their sortable key.
KERNEL top_k_histogram(const uint4* __restrict__ logits, int* counts) {
    __shared__ int own[256];
    own[threadIdx.x] = 0;
    __syncthreads();
    for (int at = thread_in_grid(); at < VOCABULARY / 8; at += gridDim.x * blockDim.x) {
        const uint4 v = logits[blockIdx.y * (VOCABULARY / 8) + at];
        const unsigned words[4] = {v.x, v.y, v.z, v.w};
        UNROLL for (int i = 0; i < 8; ++i) {
            const unsigned byte = words[i / 2] >> (i % 2 ? 24 : 8) & 0xff;
            atomicAdd(own + (byte ^ (byte & 0x80 ? 0xff : 0x80)), 1);
        }
    }
    __syncthreads();
    if (own[threadIdx.x]) atomicAdd(counts + blockIdx.y * 256 + threadIdx.x, own[threadIdx.x]);
}
