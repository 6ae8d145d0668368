// Bandwidth: the chosen SMs go over a footprint with 16 bytes a thread, many accesses in flight.

constexpr u32 THREADS = 1024;
constexpr u32 IN_FLIGHT = 8;

enum Path { PAST_L1, THROUGH_L1, TO_GLOBAL, FROM_SHARED, TO_SHARED };

template <Path path>
__device__ __forceinline__ uint4 move(char* address, u32 shared, uint4 data) {
  uint4 v = {};
#define VECTOR "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
#define DATA "r"(data.x), "r"(data.y), "r"(data.z), "r"(data.w)
  if (path == PAST_L1) asm volatile("ld.relaxed.gpu.global.v4.u32 {%0,%1,%2,%3}, [%4];" : VECTOR : "l"(address));
  if (path == THROUGH_L1) asm volatile("ld.relaxed.cta.global.v4.u32 {%0,%1,%2,%3}, [%4];" : VECTOR : "l"(address));
  if (path == FROM_SHARED) asm volatile("ld.volatile.shared.v4.u32 {%0,%1,%2,%3}, [%4];" : VECTOR : "r"(shared));
  if (path == TO_GLOBAL) asm volatile("st.relaxed.cta.global.v4.u32 [%0], {%1,%2,%3,%4};" ::"l"(address), DATA);
  if (path == TO_SHARED) asm volatile("st.volatile.shared.v4.u32 [%0], {%1,%2,%3,%4};" ::"r"(shared), DATA);
  return v;
}

// Every thread makes `rounds` × IN_FLIGHT accesses, wrapping round the footprint's `vectors`.
template <Path path, bool listed>
__device__ __forceinline__ void flow(char* base, const u32* lines, u32 vectors, u32 hop, u32 rounds, u32& at) {
  const u32 seed = 4 * threadIdx.x;
  const uint4 data = {noise(seed), noise(seed + 1), noise(seed + 2), noise(seed + 3)};
  u32 seen = 0;
#pragma unroll 1
  for (u32 round = 0; round < rounds; round++) {
    uint4 values[IN_FLIGHT];
#pragma unroll
    for (u32 i = 0; i < IN_FLIGHT; i++) {
      char* const address = base + 16ull * (listed ? 8ull * lines[at / 8] + at % 8 : at);
      values[i] = move<path>(address, shared_address(scratch) + 16 * (threadIdx.x + i % 2 * THREADS), data);
      at += hop;
      at = min(at, at - vectors);
    }
#pragma unroll
    for (u32 i = 0; i < IN_FLIGHT; i++) seen |= values[i].x | values[i].y | values[i].z | values[i].w;
  }
  if (seen == 0x5EED) ((volatile u32*)scratch)[0] = seen;
  if (path == TO_GLOBAL) __threadfence();
}

// out[rank] holds the SM's cycles and nanoseconds. `hop` is the footprint's share of one access by all threads.
template <Path path, bool listed>
__device__ __forceinline__ void measure(u32* control, char* base, const u32* lines, const int* rank_of_sm,
                                        u32 vectors, u32 hop, u32 warm_rounds, u32 rounds, u64* out) {
  if (!claim_sm(control)) return;
  const int rank = rank_of_sm[sm_id()];
  u32 at = (rank * THREADS + threadIdx.x) % vectors;
  if (rank >= 0) flow<path, listed>(base, lines, vectors, hop, warm_rounds, at);
  meet(control, 2);
  if (rank < 0) return;
  const u64 start_ns = nanoseconds(), start = cycles();
  flow<path, listed>(base, lines, vectors, hop, rounds, at);
  __syncthreads();
  const u64 end = cycles(), end_ns = nanoseconds();
  if (threadIdx.x == 0) out[2 * rank] = end - start, out[2 * rank + 1] = end_ns - start_ns;
}

#define STREAM(NAME, PATH, LISTED)                                                                           \
  extern "C" __global__ void __launch_bounds__(THREADS, 1)                                                   \
      NAME(u32* control, char* base, const u32* lines, const int* rank_of_sm, u32 vectors, u32 hop,          \
           u32 warm_rounds, u32 rounds, u64* out) {                                                          \
    measure<PATH, LISTED>(control, base, lines, rank_of_sm, vectors, hop, warm_rounds, rounds, out);         \
  }

STREAM(stream_load, PAST_L1, false)
STREAM(stream_load_lines, PAST_L1, true)
STREAM(stream_load_l1, THROUGH_L1, false)
STREAM(stream_store, TO_GLOBAL, false)
STREAM(stream_load_shared, FROM_SHARED, false)
STREAM(stream_store_shared, TO_SHARED, false)
