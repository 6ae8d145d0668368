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

// A block cannot choose its SM, so it chooses its task: partition 0 takes tasks from the front and partition 1
// from the back. Wherever the blocks land, each task is taken once. The last block clears the count.
__device__ int take_task(unsigned long long* taken) {
    __shared__ int task;
    if (threadIdx.x == 0) {
        int sm;
        asm("mov.u32 %0, %%smid;" : "=r"(sm));
        const bool from_back = gematlas::partition_of_sm(sm) == 1;
        const unsigned long long before = atomicAdd(taken, from_back ? 1ULL << 32 : 1);
        const unsigned front = before, back = before >> 32;
        task = from_back ? gridDim.x - 1 - back : front;
        if (front + back == gridDim.x - 1) *taken = 0;
    }
    __syncthreads();
    return task;
}

extern "C" __global__ void __launch_bounds__(128, 4)
    steered_paged_attention(const float* queries, const uint4* pool, const int2* tables, const int* lengths,
                            int pages, float* out, unsigned long long* taken) {
    attend<1, 4>(take_task(taken), queries, pool, tables, lengths, pages, out);
}

extern "C" __global__ void __launch_bounds__(256, 1)
    steered_paged_attention_grouped(const float* queries, const uint4* pool, const int2* tables,
                                    const int* lengths, int pages, float* out, unsigned long long* taken) {
    attend<GROUP, 8>(take_task(taken), queries, pool, tables, lengths, pages, out);
}

// Reads a buffer of zeros, which leaves L2 full of clean lines of no use.
extern "C" __global__ void flush(uint4* zeros) {
    uint4* at = zeros + blockIdx.x * blockDim.x + threadIdx.x;
    const uint4 v = *at;
    if (v.x | v.y | v.z | v.w) *at = {};
}
