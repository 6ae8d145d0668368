// Looks for signs of another process. One thread reads the timer without a pause: a long step means that the card
// ran something else meanwhile.

extern "C" __global__ void watch(u64 span_ns, u64* out) {
  const u64 start = nanoseconds();
  u64 last = start, longest = 0;
  while (last - start < span_ns) {
    const u64 now = nanoseconds();
    longest = max(longest, now - last);
    last = now;
  }
  *out = longest;
}
