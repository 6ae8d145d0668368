#include "vectors.cu"

// Seven points. A thread marches through `planes` of the grid's inside, and keeps the centres in registers.
KERNEL stencil(const float* __restrict__ in, float* __restrict__ out, int side, int planes, float centre, float edge) {
    const int x = thread_in_grid(), y = blockIdx.y * blockDim.y + threadIdx.y, plane = side * side;
    if (x == 0 || y == 0 || x == side - 1 || y == side - 1) return;
    int at = (1 + blockIdx.z * planes) * plane + y * side + x;
    float below = in[at - plane], here = in[at];
    for (int z = 0; z < planes; ++z, at += plane) {
        const float* p = in + at;
        const float above = p[plane];
        out[at] = centre * here + edge * (below + above + p[-1] + p[1] + p[-side] + p[side]);
        below = here, here = above;
    }
}

DEVICE float dot(float4 a, float4 b, float sum) { return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }

// y = alpha A x + beta B x. A thread walks along a row, so a warp touches 32 lines at once and relies on L1.
KERNEL gesummv(
    const float4* __restrict__ a, const float4* __restrict__ b, const float4* __restrict__ x, float* __restrict__ y,
    int vectors, float alpha, float beta) {
    const unsigned row = thread_in_grid();
    float of_a = 0, of_b = 0;
#pragma unroll 4
    for (int v = 0; v < vectors; ++v) {
        of_a = dot(a[row * vectors + v], x[v], of_a);
        of_b = dot(b[row * vectors + v], x[v], of_b);
    }
    y[row] = alpha * of_a + beta * of_b;
}

// A block of 32 by 8 threads turns a tile in shared memory, whose padding spreads a column over the banks.
KERNEL transpose(const float* __restrict__ in, float* __restrict__ out, int side) {
    __shared__ float tile[32][33];
    const int x = threadIdx.x, y = threadIdx.y, left = 32 * blockIdx.x, top = 32 * blockIdx.y;
    UNROLL for (int i = 0; i < 32; i += 8) tile[y + i][x] = in[(top + y + i) * side + left + x];
    __syncthreads();
    UNROLL for (int i = 0; i < 32; i += 8) out[(left + y + i) * side + top + x] = tile[x][y + i];
}

// C = A^T B. A block of 64 threads takes a tile of 32 by 32, and a thread 4 by 4 of that.
KERNEL sgemm(const float4* __restrict__ a, const float4* __restrict__ b, float4* __restrict__ c, int side, int depth) {
    __shared__ float4 tile_a[16][8], tile_b[16][8];
    const int x = threadIdx.x % 8, y = threadIdx.x / 8, vectors = side / 4;
    float4 sums[4] = {};
#pragma unroll 1
    for (int start = 0; start < depth; start += 16) {
        UNROLL for (int k = 0; k < 16; k += 8) {
            tile_a[k + y][x] = a[(start + k + y) * vectors + 8 * blockIdx.y + x];
            tile_b[k + y][x] = b[(start + k + y) * vectors + 8 * blockIdx.x + x];
        }
        __syncthreads();
        UNROLL for (int k = 0; k < 16; ++k) {
            const float4 u = tile_a[k][y], v = tile_b[k][x];
            const float of_a[4] = {u.x, u.y, u.z, u.w};
            UNROLL for (int i = 0; i < 4; ++i) {
                sums[i].x += of_a[i] * v.x, sums[i].y += of_a[i] * v.y;
                sums[i].z += of_a[i] * v.z, sums[i].w += of_a[i] * v.w;
            }
        }
        __syncthreads();
    }
    UNROLL for (int i = 0; i < 4; ++i) c[(32 * blockIdx.y + 4 * y + i) * vectors + 8 * blockIdx.x + x] = sums[i];
}

// The normal distribution, by the logistic approximation with a cubic term: within 0.0002.
DEVICE float normal_below(float d) { return __fdividef(1, 1 + __expf(-d * (1.5976f + 0.070566f * d * d))); }

// Prices a European call and put for each thread. `options` is spots, strikes and years, and `prices` calls and puts.
KERNEL black_scholes(const float* __restrict__ options, float* __restrict__ prices, float rate, float volatility) {
    const unsigned at = thread_in_grid(), count = gridDim.x * blockDim.x;
    const float spot = options[at], strike = options[count + at], years = options[2 * count + at];
    const float deviation = volatility * years * rsqrtf(years), discounted = strike * __expf(-rate * years);
    const float d = __fdividef(__logf(__fdividef(spot, discounted)), deviation) + deviation / 2;
    const float call = spot * normal_below(d) - discounted * normal_below(d - deviation);
    prices[at] = call;
    prices[count + at] = call - spot + discounted;
}
