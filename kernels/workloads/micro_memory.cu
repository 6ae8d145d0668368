// Microbenchmarks of launches and of the memory system.

extern "C" __global__ void empty() {}

// Reads `rounds` times 4 vectors a thread, from a buffer of `mask` + 1 vectors that the grid may reread. All words
// are even but one in each block's share, and the thread that meets it says so.
extern "C" __global__ void stream_read(const uint4* __restrict__ data, int* found, int rounds, unsigned mask) {
    unsigned at = (blockIdx.x * rounds * 4 * blockDim.x + threadIdx.x) & mask, seen = 0;
#pragma unroll 1
    for (int round = 0; round < rounds; ++round, at += 4 * blockDim.x) {
        uint4 v[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) v[i] = data[at + i * blockDim.x];
#pragma unroll
        for (int i = 0; i < 4; ++i) seen |= v[i].x | v[i].y | v[i].z | v[i].w;
    }
    if (seen & 1) found[blockIdx.x] = threadIdx.x + 1;
}

extern "C" __global__ void stream_write(uint4* out) {
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
    out[at] = make_uint4(at, at, at, at);
}

extern "C" __global__ void stream_copy(const uint4* __restrict__ data, uint4* out) {
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
    out[at] = data[at];
}
