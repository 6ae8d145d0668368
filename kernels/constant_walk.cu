// Times any sequence of constant reads and instruction fetches.
//
// An immediate operand or a ULDC has its address in the instruction, so each address gets a stub of its own,
// and a walk is a list of stubs to call. The list is staged in shared memory and holds the stubs' addresses:
// a `switch` would read its jump table through the very caches under test.
// engine/devices/cuda/constant_code.py appends the stubs and the blocks of code.

__constant__ u32 bank[16384];

// Stubs and blocks share one signature, so that one call site serves both.
typedef float4 (*Callee)(float4 state, u32 operand, u32 slot);
extern __device__ Callee callees[];

__device__ __forceinline__ u32 short_cycles() {
  u32 now;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(now)::"memory");
  return now;
}

__device__ __forceinline__ void put(u32 slot, u32 value) {
  asm volatile("st.volatile.shared.u32 [%0], %1;" ::"r"(slot), "r"(value) : "memory");
}

__device__ __forceinline__ u32 get(u32 slot) {
  u32 value;
  asm volatile("ld.volatile.shared.u32 %0, [%1];" : "=r"(value) : "r"(slot) : "memory");
  return value;
}

#define CALLEE(name) extern "C" __device__ __noinline__ float4 name(float4 state, u32 operand, u32 slot)

// `padding` is instructions without effect that bring the next callee to its place.
#define SPACER(name, padding) \
  CALLEE(name) {              \
    asm volatile(padding);    \
    return state;             \
  }

// Storing the clock readings keeps ptxas from taking the slow uniform path to the clock.
#define STUB(name, value, padding)                                                                         \
  CALLEE(name) {                                                                                           \
    const u32 start = short_cycles();                                                                      \
    put(slot, value);                                                                                      \
    const u32 stop = short_cycles();                                                                       \
    asm volatile("st.volatile.shared.v2.u32 [%0], {%1, %2};" ::"r"(slot), "r"(start), "r"(stop) : "memory"); \
    asm volatile(padding);                                                                                 \
    return make_float4(__uint_as_float(start), __uint_as_float(stop), state.z, state.w);                   \
  }

// Four independent chains, so that only the supply of instructions limits the pace.
#define ARITHMETIC(n) "fma.rn.f32 %" #n ", %" #n ", %" #n ", %" #n ";"
#define THREE ARITHMETIC(0) ARITHMETIC(1) ARITHMETIC(2)
#define FOUR THREE ARITHMETIC(3)
#define TWENTY FOUR FOUR FOUR FOUR FOUR
#define BLOCK(name)                                                                                      \
  CALLEE(name) {                                                                                         \
    asm volatile(TWENTY TWENTY TWENTY THREE : "+f"(state.x), "+f"(state.y), "+f"(state.z), "+f"(state.w)); \
    return state;                                                                                        \
  }

struct __align__(16) Turn {
  u32 sm, warp, first, count;
};

// Words of shared memory before the steps: two for a stub's clock readings, and one to hide their address in.
constexpr u32 HIDDEN = 2, STEPS = 4;

// A step is a callee's distance from the first one, in instructions, above 16 bits of operand.
// It is replaced by the cycles of the whole call, above 16 bits of cycles that a stub timed itself.
__device__ __forceinline__ void call_each(u64 first_callee, u32 count) {
  // Read back from memory, or ptxas would work the address out afresh, from a constant, inside the loop.
  const u32 slot = ((volatile u32*)scratch)[HIDDEN];
  float4 state = {};
#pragma unroll 1
  for (u32 step = slot + 4 * STEPS; count > 0; step += 4, count--) {
    const u32 word = get(step);
    const Callee callee = (Callee)(first_callee + (word >> 16) * 16);
    const u32 start = short_cycles();
    state = callee(state, word & 0xffff, slot);
    const u32 whole = short_cycles() - start;
    put(step, min(whole, 0xffff) << 16 | min(get(slot + 4) - get(slot), 0xffff));
  }
}

extern "C" __global__ void constant_walk(u32* control, const Turn* turns, u32 turn_count, u32* steps,
                                         u32* done) {
  if (!claim_sm(control)) return;
  const u32 warp = __shfl_sync(~0u, threadIdx.x / warpSize, 0);
  const u64 first_callee = (u64)((volatile Callee*)callees)[0];
  scratch[HIDDEN] = shared_address(scratch);
#pragma unroll 1
  for (u32 number = 0; number < turn_count; number++) {
    const Turn turn = turns[number];
    if (turn.sm != sm_id()) continue;
#pragma unroll 1
    for (u32 i = threadIdx.x; i < turn.count; i += blockDim.x) scratch[STEPS + i] = steps[turn.first + i];
    if (threadIdx.x == 0) await(control, done, number);
    __syncthreads();
    if (warp == turn.warp) call_each(first_callee, turn.count);
    __syncthreads();
#pragma unroll 1
    for (u32 i = threadIdx.x; i < turn.count; i += blockDim.x) steps[turn.first + i] = scratch[STEPS + i];
    if (threadIdx.x == 0) atomicAdd(done, 1);
  }
}
