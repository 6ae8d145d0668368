#include "vectors.cu"

// A block for each row that an expert's gate and up projections gave.
KERNEL silu_mul(const uint4* __restrict__ in, uint4* __restrict__ out) {
    const uint4* row = in + blockIdx.x * (2 * WIDTH / 8) + threadIdx.x;
    Eight gate = unpack(row[0]);
    const Eight up = unpack(row[WIDTH / 8]);
    UNROLL for (int i = 0; i < 8; ++i) gate.at[i] = __fdividef(gate.at[i] * up.at[i], 1 + __expf(-gate.at[i]));
    out[thread_in_grid()] = pack(gate);
}

// A block for each token.
KERNEL embedding(const int* __restrict__ tokens, const uint4* __restrict__ table, uint4* __restrict__ out) {
    out[thread_in_grid()] = table[tokens[blockIdx.x] * HIDDEN_VECTORS + threadIdx.x];
}

// RoPE pairs each element of a head's first half with one of its second. A block takes a token, and 8 threads
// a head.
constexpr int HALF = HEAD_VECTORS / 2;

DEVICE void rotate(uint4* qkv, const Eight& cosine, const Eight& sine) {
    uint4* mine = qkv + (blockIdx.x * ROW_HEADS + threadIdx.x / HALF) * HEAD_VECTORS + threadIdx.x % HALF;
    const Eight a = unpack(mine[0]), b = unpack(mine[HALF]);
    Eight first, second;
    UNROLL for (int i = 0; i < 8; ++i) {
        first.at[i] = a.at[i] * cosine.at[i] - b.at[i] * sine.at[i];
        second.at[i] = b.at[i] * cosine.at[i] + a.at[i] * sine.at[i];
    }
    mine[0] = pack(first);
    mine[HALF] = pack(second);
}

// The table has a row for each position: cosines, then sines.
KERNEL rope_table(uint4* __restrict__ qkv, const int* __restrict__ positions, const uint4* __restrict__ table) {
    const uint4* row = table + positions[blockIdx.x] * HEAD_VECTORS + threadIdx.x % HALF;
    rotate(qkv, unpack(row[0]), unpack(row[HALF]));
}

KERNEL rope_computed(uint4* __restrict__ qkv, const int* __restrict__ positions, float log2_base) {
    const float position = positions[blockIdx.x], first = threadIdx.x % HALF * 8;
    Eight cosine, sine;
    UNROLL for (int i = 0; i < 8; ++i) {
        const float angle = position * exp2f((first + i) * (-2.0f / HEAD * log2_base));
        __sincosf(angle, &sine.at[i], &cosine.at[i]);
    }
    rotate(qkv, cosine, sine);
}
