#include "vectors.cu"

// A page holds 16 tokens. A slot is a page's number times 16, plus a place in it.
constexpr int PAGE = 16, TOKEN_VECTORS = KV_HEADS * HEAD_VECTORS;

DEVICE const uint4* new_key(const uint4* qkv) {
    return qkv + (blockIdx.x * ROW_HEADS + QUERY_HEADS) * HEAD_VECTORS + threadIdx.x;
}

// A block for each token. Pages are by token, head and element.
KERNEL kv_append(
    const uint4* __restrict__ qkv, const int* __restrict__ slots, uint4* __restrict__ keys, uint4* __restrict__ values) {
    const unsigned to = slots[blockIdx.x] * TOKEN_VECTORS + threadIdx.x;
    keys[to] = new_key(qkv)[0];
    values[to] = new_key(qkv)[TOKEN_VECTORS];
}

// The token is the last axis of a page, so that every store fills only part of a sector: keys are by head, vector,
// token and element, and values by head, element and token.
KERNEL kv_append_transposed(
    const uint4* __restrict__ qkv, const int* __restrict__ slots, uint4* __restrict__ keys,
    unsigned short* __restrict__ values) {
    const unsigned slot = slots[blockIdx.x], vector = slot / PAGE * TOKEN_VECTORS + threadIdx.x;
    keys[vector * PAGE + slot % PAGE] = new_key(qkv)[0];
    const uint4 v = new_key(qkv)[TOKEN_VECTORS];
    const unsigned words[4] = {v.x, v.y, v.z, v.w};
    unsigned short* to = values + vector * 8 * PAGE + slot % PAGE;
    UNROLL for (int i = 0; i < 8; ++i) to[i * PAGE] = words[i / 2] >> i % 2 * 16;
}

// A block of 256 threads copies a page, from the first of its pair to the second.
KERNEL kv_copy_pages(uint4* cache, const int2* __restrict__ pairs) {
    constexpr int VECTORS = PAGE * TOKEN_VECTORS;
    const int2 pair = pairs[blockIdx.x];
    const uint4* from = cache + pair.x * VECTORS + threadIdx.x;
    uint4 *to = cache + pair.y * VECTORS + threadIdx.x, held[VECTORS / 256];
    UNROLL for (int v = 0; v < VECTORS / 256; ++v) held[v] = from[256 * v];
    UNROLL for (int v = 0; v < VECTORS / 256; ++v) to[256 * v] = held[v];
}
