// Two signs, on the card itself, that it has run another process's work.

// One thread reads the timer without a pause. A long step is a time slice that went to someone else.
extern "C" __global__ void watch(u64 span_ns, u64* longest_step) {
  const u64 start = nanoseconds();
  u64 last = start, longest = 0;
  while (last - start < span_ns) {
    const u64 now = nanoseconds();
    longest = max(longest, now - last);
    last = now;
  }
  *longest_step = longest;
}

constexpr u64 STAY_NS = 20000;  // until every SM has its block

// Shared memory keeps a word from one launch to the next, but not across another process's turn.
extern "C" __global__ void seal(u32 word, u32 stamp, u32 check, u32* broken) {
  volatile u32* const place = scratch + word;
  if (check && *place != stamp) *broken = 1;
  *place = check ? 0 : stamp;
  for (const u64 start = nanoseconds(); nanoseconds() - start < STAY_NS;) {}
}
