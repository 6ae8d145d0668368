// What runs around a workload on the card: two sweeps that leave the caches cold, and the clock stamps.

// Reads a buffer several times the size of L2. Reading leaves no dirty line for the workload to write back.
extern "C" __global__ void sweep_data(uint4* data, unsigned vectors) {
    unsigned seen = 0;
#pragma unroll 4
    for (unsigned at = blockIdx.x * blockDim.x + threadIdx.x; at < vectors; at += gridDim.x * blockDim.x) {
        uint4 v = __ldcg(data + at);
        seen |= v.x | v.y | v.z | v.w;
    }
    if (seen) data->x = 0;
}

#define FOUR(code) code code code code
#define STEP "fma.rn.f32 %0, %0, %1, %1;"

// Runs 384 KiB of code once. A launch empties L1 and the constant caches, but not the instruction caches.
extern "C" __global__ void sweep_code(float* out, float zero) {
    float x = zero;
#pragma unroll
    for (int i = 0; i < 96; ++i) asm volatile(FOUR(FOUR(FOUR(FOUR(STEP)))) : "+f"(x) : "f"(zero));
    if (x != 0) *out = x;
}

// Each SM has a clock of its own, so stamps are compared by SM. An SM that gets no block keeps its zeros.
extern "C" __global__ void stamp(ulonglong2* stamps) {
    unsigned long long cycles = clock64(), nanoseconds;
    unsigned sm;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
    if (sm < gridDim.x) stamps[sm] = make_ulonglong2(cycles, nanoseconds);
}

// Lasts longer than the host takes to queue a launch, and touches no memory.
extern "C" __global__ void pause(int cycles) {
    for (long long end = clock64() + cycles; clock64() < end;) {}
}
