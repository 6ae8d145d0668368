// Hopper's warpgroup matrix products, 64 x N x 16 in bf16, with both operands in shared memory.
#include "pipeline_timer.cu"

#define SUMS_8(at)                                                                                      \
    "+f"(sums[at]), "+f"(sums[at + 1]), "+f"(sums[at + 2]), "+f"(sums[at + 3]), "+f"(sums[at + 4]),     \
        "+f"(sums[at + 5]), "+f"(sums[at + 6]), "+f"(sums[at + 7])
#define SUMS_32(at) SUMS_8(at), SUMS_8(at + 8), SUMS_8(at + 16), SUMS_8(at + 24)
#define NAMES_8 "%1, %2, %3, %4, %5, %6, %7, %8"
#define NAMES_32 NAMES_8 ", %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20," \
    "%21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32"
#define NAMES_64 NAMES_32 ", %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48," \
    "%49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64"
#define WGMMA(n, names, ...)                                                                                   \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.bf16.bf16 {" names "}, %0, %0, 1, 1, 1, 0, 0;" \
                 : "+l"(tile), __VA_ARGS__::"memory")

// With `WAITS`, each product is awaited before the next is issued. Otherwise a loop's products are one group.
template <int N, bool WAITS>
struct Wgmma : Step {
    static constexpr int CHAINS = 1;
    float sums[N / 2];

    __device__ void start(const Operands& o, int) {
#pragma unroll
        for (int i = 0; i < N / 2; ++i) sums[i] = o.zero;
    }
    __device__ void open() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
    __device__ void close() {
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
    }
    __device__ void run(const Operands& o) {
        // The descriptor of a tile with the 128-byte swizzle, whose groups of eight rows lie 1 KiB apart.
        unsigned long long tile = (o.shared & 0x3ffff) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62;
        if constexpr (N == 16) WGMMA(16, NAMES_8, SUMS_8(0));
        if constexpr (N == 64) WGMMA(64, NAMES_32, SUMS_32(0));
        if constexpr (N == 128) WGMMA(128, NAMES_64, SUMS_32(0), SUMS_32(32));
        if constexpr (WAITS) close(), open();
    }
    __device__ unsigned result() {
        float sum = 0;
#pragma unroll
        for (int i = 0; i < N / 2; ++i) {
            asm volatile("" : "+f"(sums[i])::"memory");
            sum += sums[i];
        }
        return sum;
    }
};

using Wgmma16 = Wgmma<16, false>;
using Wgmma64 = Wgmma<64, false>;
using Wgmma128 = Wgmma<128, false>;
using AwaitedWgmma16 = Wgmma<16, true>;
using AwaitedWgmma64 = Wgmma<64, true>;
using AwaitedWgmma128 = Wgmma<128, true>;
