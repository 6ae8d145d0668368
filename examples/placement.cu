// Compiled after the exported gematlas.cuh and kernels/workloads/attention.cu.

// The partition that holds each page of the pool, or -1 if the page is not all in one.
extern "C" __global__ void locate_pages(const long long* page_map, int page_bytes, int pages, int* partitions) {
    const long long page = blockIdx.x * blockDim.x + threadIdx.x;
    if (page >= pages) return;
    int partition = gematlas::l2_partition(page_map, page * page_bytes);
    for (int line = 128; line < page_bytes; line += 128)
        if (gematlas::l2_partition(page_map, page * page_bytes + line) != partition) partition = -1;
    partitions[page] = partition;
}

extern "C" __global__ void locate_sms(int* partitions) {
    partitions[threadIdx.x] = gematlas::partition_of_sm(threadIdx.x);
}

// The grid has a block for each SM, and a block takes the KV head that has its SM's number.
//
// CUDA does not promise that blocks land on different SMs, so each claims its number, with a `launch` that differs
// from the last one. Waiting for the answer would cost a microsecond, so a block reads it only after its work. If
// the number was taken, it also does one that is not.
extern "C" __global__ void __launch_bounds__(256, 1)
    steered_attention(const float* queries, const uint4* pool, const int2* tables, const int* lengths, int pages,
                      float* out, int kv_heads, int* claims, int launch) {
    unsigned number;
    asm("mov.u32 %0, %%smid;" : "=r"(number));
    number = min(number, gridDim.x - 1);
    const int claim = threadIdx.x == 0 ? atomicExch(claims + number, launch) : ~launch;
    if (number < kv_heads) attend<GROUP, 8>(number, queries, pool, tables, lengths, pages, out);
    if (!__syncthreads_or(claim == launch)) return;

    do number = (number + 1) % gridDim.x;
    while (__syncthreads_or(threadIdx.x == 0 && atomicExch(claims + number, launch) == launch));
    if (number < kv_heads) attend<GROUP, 8>(number, queries, pool, tables, lengths, pages, out);
}

// Reads a buffer of zeros, which leaves L2 full of clean, unrelated lines.
extern "C" __global__ void flush(uint4* zeros) {
    uint4* at = zeros + blockIdx.x * blockDim.x + threadIdx.x;
    const uint4 v = *at;
    if (v.x | v.y | v.z | v.w) *at = {};
}
