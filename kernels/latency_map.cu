// out[row of the SM][i] is the mean latency of a warm access to base + offsets[i].

constexpr u32 WARM_UP = 2;
// A sample that met another SM's traffic is cut to this many cycles over the fastest, not left to drag the mean.
constexpr u32 CLIP = 12;

template <Op op>
__device__ __forceinline__ float mean_latency(const char* address, u32 repeats) {
  u32* const samples = scratch + SINK_WORDS;
#pragma unroll 1
  for (u32 r = 0; r < WARM_UP + repeats; r++) samples[r] = timed<op>(address);
  u32 fastest = ~0u, sum = 0;
  for (u32 r = WARM_UP; r < WARM_UP + repeats; r++) fastest = min(fastest, samples[r]);
  for (u32 r = WARM_UP; r < WARM_UP + repeats; r++) sum += min(samples[r], fastest + CLIP);
  return (float)sum / repeats;
}

extern "C" __global__ void latency_map(u32* control, const char* base, const u64* offsets, u32 count,
                                       const int* row_of_sm, u32 rows, u32 op, u32 repeats, float* out) {
  if (!claim_sm(control) || row_of_sm[sm_id()] < 0) return;
  prepare_sink();
  const u64 row = row_of_sm[sm_id()];
  // Each SM starts at another line, so that they seldom meet in a slice.
  u32 i = row * count / rows;
  for (u32 left = count; left; left--, i = i + 1 == count ? 0 : i + 1) {
    const char* address = base + __ldcg(offsets + i);
    out[row * count + i] = op == ATOMIC ? mean_latency<ATOMIC>(address, repeats) : mean_latency<LOAD>(address, repeats);
  }
}
