#include "vectors.cu"

// Compressed rows, and four threads for each.
KERNEL spmv(
    const int* __restrict__ starts, const int* __restrict__ columns, const float* __restrict__ values,
    const float* __restrict__ x, float* __restrict__ y) {
    const unsigned row = thread_in_grid() / 4, lane = threadIdx.x % 4;
    float sum = 0;
#pragma unroll 1
    for (int at = starts[row] + lane, end = starts[row + 1]; at < end; at += 4) sum += values[at] * x[columns[at]];
    sum = over_lanes<4>(sum, Sum());
    if (lane == 0) y[row] = sum;
}

// One level of a breadth-first search, with a thread for each node. Threads that race write the same value.
KERNEL bfs(const int* __restrict__ starts, const int* __restrict__ neighbours, int* levels, int level) {
    const unsigned node = thread_in_grid();
    if (levels[node] != level) return;
#pragma unroll 1
    for (int at = starts[node], end = starts[node + 1]; at < end; ++at) {
        if (levels[neighbours[at]] < 0) levels[neighbours[at]] = level + 1;
    }
}
