// Shared by all kernels. Each runs one block on every SM, and %smid picks the part that a block plays.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

// atlas_data/cache/operations.py holds the same numbers.
enum Op { LOAD, LOAD_L1, ATOMIC, STORE, DISCARD, EVICT_FIRST, EVICT_LAST, SHARED, CONTROL };

// The first words of a launch's control block. One claim for each SM follows them.
enum Control { ARRIVALS, FAULT, CLAIMS };
enum Fault { NO_FAULT, TIMED_OUT, SM_TAKEN_TWICE };

constexpr u64 PATIENCE_NS = 900000000;  // under a display watchdog's limit

extern __shared__ __align__(16) u32 scratch[];

__device__ __forceinline__ u32 sm_id() {
  u32 id;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
  return id;
}

__device__ __forceinline__ u64 nanoseconds() {
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__device__ __forceinline__ u64 cycles() {
  u64 now;
  asm volatile("mov.u64 %0, %%clock64;" : "=l"(now)::"memory");
  return now;
}

__device__ __forceinline__ u32 shared_address(const void* pointer) {
  return (u32)__cvta_generic_to_shared(pointer);
}

// Data with no pattern, so that no figure can owe anything to compression.
__device__ __forceinline__ u32 noise(u32 seed) {
  seed = (seed + 1) * 0x9E3779B1u;
  seed = (seed ^ seed >> 15) * 0x85EBCA6Bu;
  return seed ^ seed >> 13;
}

// Spins until `counter` reaches `count`. Gives up, so that a block that never came cannot hang the card.
__device__ __forceinline__ void await(u32* control, const volatile u32* counter, u32 count, u32 pause_ns = 0) {
  const u64 start = nanoseconds();
  while (*counter < count && ((volatile u32*)control)[FAULT] == NO_FAULT) {
    if (pause_ns) __nanosleep(pause_ns);
    if (nanoseconds() - start > PATIENCE_NS) atomicMax(control + FAULT, TIMED_OUT);
  }
}

// The `round`th barrier of all blocks, counted from 1.
__device__ __forceinline__ void meet(u32* control, u32 round, u32 pause_ns = 0) {
  __syncthreads();
  if (threadIdx.x == 0) {
    atomicAdd(control + ARRIVALS, 1);
    await(control, control + ARRIVALS, round * gridDim.x, pause_ns);
  }
  __syncthreads();
}

// The first barrier. It keeps every block resident until all are placed, and proves that each has its own SM.
__device__ __forceinline__ bool claim_sm(u32* control) {
  if (threadIdx.x == 0 && (sm_id() >= gridDim.x || atomicAdd(control + CLAIMS + sm_id(), 1) != 0))
    atomicMax(control + FAULT, SM_TAKEN_TWICE);
  meet(control, 1);
  return __syncthreads_and(threadIdx.x != 0 || ((volatile u32*)control)[FAULT] == NO_FAULT);
}
