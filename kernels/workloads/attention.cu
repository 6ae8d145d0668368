// Paged attention for one new token a sequence, with 8 query heads of 128 dimensions to each KV head.
//
// The cache is a pool of 4 KiB pages, each with the fp16 keys or values of 16 tokens of one KV head. Keys lie as
// [16 runs of dimensions][token][8] and values as [token][128], so that a warp reads either in 512-byte rows.
// `tables` is [sequence][KV head][page] and names a page of keys and a page of values.

#include "vectors.cu"

constexpr int GROUP = QUERY_HEADS / KV_HEADS, HEAD_DIM = HEAD, PAGE_TOKENS = 16, PAGE_ROWS = 8;
constexpr float NO_SCORE = -1e30f;

// The simulator shuffles lane by lane, so the result must not share the value's register.
DEVICE float from_lane(float value, int lane) {
    int other;
    asm volatile("shfl.sync.idx.b32 %0, %1, %2, 31, -1;" : "=r"(other) : "r"(__float_as_int(value)), "r"(lane));
    return __int_as_float(other);
}

DEVICE float two_to(float power) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
    return power;
}

// One block attends for `HEADS` query heads, from head `task * HEADS` of the batch. Its warps take pages in turn.
template <int HEADS, int WARPS>
__device__ __forceinline__ void attend(int task, const float* __restrict__ queries, const uint4* __restrict__ pool,
                                       const int2* __restrict__ tables, const int* __restrict__ lengths, int pages,
                                       float* __restrict__ out) {
    __shared__ float4 query[HEADS][HEAD_DIM / 4];
    __shared__ float parts[WARPS][HEADS][HEAD_DIM], tops[WARPS][HEADS], totals[WARPS][HEADS];
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, token = lane % 16, half = lane / 16;
    const int kv_head = task * HEADS / GROUP, length = lengths[kv_head / KV_HEADS];
    const int2* table = tables + kv_head * pages;
    int2 next = table[min(warp, pages - 1)];
    for (int at = threadIdx.x; at < HEADS * HEAD_DIM / 4; at += WARPS * 32)
        query[at / 32][at % 32] = reinterpret_cast<const float4*>(queries)[task * HEADS * HEAD_DIM / 4 + at];
    __syncthreads();

    float top[HEADS], total[HEADS] = {}, sum[HEADS][8] = {};
    for (int head = 0; head < HEADS; ++head) top[head] = NO_SCORE;
#pragma unroll 1
    for (int page = warp; page * PAGE_TOKENS < length; page += WARPS) {
        const uint4 *key_rows = pool + 256LL * next.x + lane, *value_rows = pool + 256LL * next.y + lane;
        uint4 keys[PAGE_ROWS], values[PAGE_ROWS];
#pragma unroll
        for (int row = 0; row < PAGE_ROWS; ++row) keys[row] = key_rows[32 * row];
#pragma unroll
        for (int row = 0; row < PAGE_ROWS; ++row) values[row] = value_rows[32 * row];
        next = table[min(page + WARPS, pages - 1)];

        float weight[HEADS] = {};
#pragma unroll
        for (int row = 0; row < PAGE_ROWS; ++row) {
            const Eight x = unpack(keys[row]);
#pragma unroll
            for (int head = 0; head < HEADS; ++head) {
                const float4 a = query[head][4 * row + 2 * half], b = query[head][4 * row + 2 * half + 1];
                weight[head] = dot({{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}}, x, weight[head]);
            }
        }
#pragma unroll
        for (int head = 0; head < HEADS; ++head) {
            float score = (weight[head] + exchange(weight[head], 16)) * 0.12751743f;  // log2(e) / sqrt(128)
            if (page * PAGE_TOKENS + token >= length) score = NO_SCORE;
            const float highest = over_lanes<16>(fmaxf(top[head], score), Max());
            const float fade = two_to(top[head] - highest);
            top[head] = highest, weight[head] = two_to(score - highest);
            total[head] = total[head] * fade + weight[head];
#pragma unroll
            for (int i = 0; i < 8; ++i) sum[head][i] *= fade;
        }
#pragma unroll
        for (int row = 0; row < PAGE_ROWS; ++row) {
            const Eight x = unpack(values[row]);
#pragma unroll
            for (int head = 0; head < HEADS; ++head) {
                const float share = from_lane(weight[head], 2 * row + half);
#pragma unroll
                for (int i = 0; i < 8; ++i) sum[head][i] += share * x.at[i];
            }
        }
    }

#pragma unroll
    for (int head = 0; head < HEADS; ++head) {
        total[head] = over_lanes<16>(total[head], Sum());
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            const float both = sum[head][i] + exchange(sum[head][i], 16);
            if (half == 0) parts[warp][head][8 * token + i] = both;
        }
        if (lane == 0) tops[warp][head] = top[head], totals[warp][head] = total[head];
    }
    __syncthreads();
    for (int at = threadIdx.x; at < HEADS * HEAD_DIM; at += WARPS * 32) {
        const int head = at / HEAD_DIM;
        float highest = NO_SCORE, above = 0, below = 0;
        for (int each = 0; each < WARPS; ++each) highest = fmaxf(highest, tops[each][head]);
        for (int each = 0; each < WARPS; ++each) {
            const float fade = two_to(tops[each][head] - highest);
            above += fade * parts[each][head][at % HEAD_DIM], below += fade * totals[each][head];
        }
        out[task * HEADS * HEAD_DIM + at] = __fdividef(above, below);
    }
}

// A block for each query head, so that eight blocks read every page.
extern "C" __global__ void __launch_bounds__(128, 4)
    paged_attention(const float* queries, const uint4* pool, const int2* tables, const int* lengths, int pages,
                    float* out) {
    attend<1, 4>(blockIdx.x, queries, pool, tables, lengths, pages, out);
}

// A block for each KV head, so that every page is read once.
extern "C" __global__ void __launch_bounds__(256, 1)
    paged_attention_grouped(const float* queries, const uint4* pool, const int2* tables, const int* lengths,
                            int pages, float* out) {
    attend<GROUP, 8>(blockIdx.x, queries, pool, tables, lengths, pages, out);
}
