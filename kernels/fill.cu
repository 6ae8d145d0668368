// Gives a new buffer its contents.

extern "C" __global__ void fill(u32* words, u64 count) {
  for (u64 i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) words[i] = noise(i);
}
