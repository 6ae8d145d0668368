// Each SM's cycle counter, just after a barrier of all.

extern "C" __global__ void clocks(u32* control, u64* out) {
  if (!claim_sm(control)) return;
  meet(control, 2);
  out[sm_id()] = cycles();
}
