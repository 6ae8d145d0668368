#include "vectors.cu"

constexpr int FEATURES = 32, CLUSTERS = 32;

// Twice what an SM's constant cache holds.
__constant__ float centroids[CLUSTERS * FEATURES];

// The assignment step of k-means, with a thread for each point. `points` is by feature.
KERNEL kmeans(const float* __restrict__ points, int* __restrict__ nearest) {
    const unsigned at = thread_in_grid(), count = gridDim.x * blockDim.x;
    float point[FEATURES], least = 1e30f;
    int best = 0;
    UNROLL for (int i = 0; i < FEATURES; ++i) point[i] = points[i * count + at];
#pragma unroll 1
    for (int cluster = 0; cluster < CLUSTERS; ++cluster) {
        float distance = 0;
        UNROLL for (int i = 0; i < FEATURES; ++i) {
            const float apart = point[i] - centroids[cluster * FEATURES + i];
            distance = fmaf(apart, apart, distance);
        }
        if (distance < least) least = distance, best = cluster;
    }
    nearest[at] = best;
}
