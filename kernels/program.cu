// Interprets access programs (engine/devices/program.py). The program and its results stay in shared
// memory while it runs, since any global access of ours would take a line of the cache under test.

enum Pace { TIMED, SERIAL, BULK, TIMED_BULK };
constexpr u32 TIMED_BULK_WARPS = 8;
constexpr u32 WORD = 4;
constexpr u32 POLL_NS = 200;  // a waiting SM must not crowd the one at work

// engine/devices/cuda/packing.py lays these out. Positions count words of the upload.
struct Step {
  u32 first, count, stride;  // in words; a stride of 0 makes `first` an index into the table
  u16 sm;
  u8 op, pace;
};
struct Job {
  u32 steps, step_count;
  u32 table, table_words;
  u32 wide;    // entries have 64 bits
  u32 staged;  // the table fits in shared memory
  u32 results, unused;
};

__device__ __forceinline__ u32 reported(const Step& step) {
  return step.pace == TIMED || step.pace == TIMED_BULK ? step.count : 0;
}

struct Addresses {
  const char* base;
  const u32* table;
  bool wide, staged;

  __device__ __forceinline__ u32 word(u32 index) const { return staged ? table[index] : __ldcg(table + index); }

  __device__ __forceinline__ const char* at(const Step& step, u32 i) const {
    if (step.stride) return base + WORD * (step.first + (u64)i * step.stride);
    i += step.first;
    return base + WORD * (wide ? word(2 * i) | (u64)word(2 * i + 1) << 32 : word(i));
  }
};

template <Op op>
__device__ __forceinline__ u32 perform(const char* address) {
  if constexpr (op == STORE)
    asm volatile("st.relaxed.gpu.global.v4.u32 [%0], {0,0,0,0}; st.relaxed.gpu.global.v4.u32 [%0 + 16], {0,0,0,0};"
                 :
                 : "l"((u64)address & ~31ull)
                 : "memory");
#if __CUDA_ARCH__ >= 800
  if constexpr (op == DISCARD) asm volatile("discard.global.L2 [%0], 128;" ::"l"((u64)address & ~127ull) : "memory");
#endif
  return timed<op>(address);
}

template <Op op>
__device__ __forceinline__ void run_step(const Step& step, const Addresses& addresses, u16* results) {
  const u32 warp = threadIdx.x / 32, warps = step.pace == TIMED_BULK ? TIMED_BULK_WARPS : 1;
  const bool bulk = step.pace == BULK, reports = reported(step);
  if (!bulk && (threadIdx.x % 32 != 0 || warp >= warps)) return;
#pragma unroll 1
  for (u32 i = bulk ? threadIdx.x : warp; i < step.count; i += bulk ? blockDim.x : warps) {
    const u32 latency = perform<op>(addresses.at(step, i));
    if (reports) results[i] = latency;
    // These return nothing to wait for, so a fence keeps the order.
    if ((op == STORE || op == DISCARD) && (!bulk || i + blockDim.x >= step.count)) release();
  }
}

__device__ __forceinline__ void dispatch(const Step& step, const Addresses& addresses, u16* results) {
  switch (step.op) {
    case LOAD: return run_step<LOAD>(step, addresses, results);
    case LOAD_L1: return run_step<LOAD_L1>(step, addresses, results);
    case ATOMIC: return run_step<ATOMIC>(step, addresses, results);
    case STORE: return run_step<STORE>(step, addresses, results);
    case DISCARD: return run_step<DISCARD>(step, addresses, results);
    case EVICT_FIRST: return run_step<EVICT_FIRST>(step, addresses, results);
    case EVICT_LAST: return run_step<EVICT_LAST>(step, addresses, results);
    case SHARED: return run_step<SHARED>(step, addresses, results);
    case CONTROL: return run_step<CONTROL>(step, addresses, results);
  }
#pragma unroll 1
  for (u32 i = 0; threadIdx.x == 0 && i < step.count; i++) {
    const u32 value = operate(step.op, addresses.at(step, i));
    if (reported(step)) results[i] = value;
  }
}

// jobs[sm] is the position of the SM's job in the upload, which starts with an empty one. A job's next word
// counts the steps done when SMs take turns.
extern "C" __global__ void __launch_bounds__(1024)
    program(u32* control, const char* base, u32* upload, const u32* jobs, u16* out) {
  const u32 position = sm_id() < gridDim.x ? __ldcg(jobs + sm_id()) : 0;
  const uint4 a = __ldcg((uint4*)(upload + position)), b = __ldcg((uint4*)(upload + position) + 1);
  const Job job = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
  u32* const steps = scratch + SINK_WORDS;
  u32* const table = steps + 4 * job.step_count;
  u16* const results = (u16*)(table + (job.staged ? job.table_words : 0));
  prepare_sink();
  for (u32 i = threadIdx.x; i < 4 * job.step_count; i += blockDim.x) steps[i] = __ldcg(upload + job.steps + i);
  for (u32 i = threadIdx.x; job.staged && i < job.table_words; i += blockDim.x)
    table[i] = __ldcg(upload + job.table + i);
  if (!claim_sm(control) || !position) return;

  const Addresses addresses = {base, job.staged ? table : upload + job.table, job.wide != 0, job.staged != 0};
  u32* const turn = upload + position + sizeof(Job) / 4;
  u32 done = 0, previous_sm = job.step_count ? ((Step*)steps)[0].sm : 0;
  for (u32 s = 0; s < job.step_count; s++) {
    const Step step = ((Step*)steps)[s];
    if (step.sm != previous_sm && threadIdx.x == 0) {
      if (previous_sm == sm_id()) atomicExch(turn, s);
      if (step.sm == sm_id()) await(control, turn, s, POLL_NS);
    }
    if (step.sm == sm_id()) {
      __syncthreads();
      dispatch(step, addresses, results + done);
      __syncthreads();
    }
    done += reported(step);
    previous_sm = step.sm;
  }

  // Results leave only when the program has ended, lest they disturb an SM that still works at it.
  if (threadIdx.x == 0 && previous_sm == sm_id()) atomicExch(turn, job.step_count);
  if (threadIdx.x == 0 && previous_sm != sm_id()) await(control, turn, job.step_count, POLL_NS);
  __syncthreads();
  done = job.results;
  for (u32 s = 0; s < job.step_count; s++) {
    const Step step = ((Step*)steps)[s];
    for (u32 i = threadIdx.x; step.sm == sm_id() && i < reported(step); i += blockDim.x)
      out[done + i] = results[done - job.results + i];
    done += reported(step);
  }
}
