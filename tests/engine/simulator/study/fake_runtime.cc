// Stands in for the simulator's libcudart.so. It knows the kernel `stream_copy`, and takes 1,000 cycles and one
// for each thread. FAKE_SIMULATOR makes it misbehave, and each launch adds its process to the file FAKE_RUNS.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

struct dim3 {
  unsigned x, y, z;
};

static bool told(const char *what) { return getenv("FAKE_SIMULATOR") && !strcmp(getenv("FAKE_SIMULATOR"), what); }

extern "C" {
void **__cudaRegisterFatBinary(void *) { return puts("*** GPGPU-Sim Simulator Version 0.1  [build fake] ***"), nullptr; }
void __cudaRegisterFunction() {}
void __cudaRegisterVar() {}
void __cudaPushCallConfiguration() {}
int cudaMemcpyToSymbol() { return 0; }
int cudaDeviceSynchronize() { return 0; }
int cudaMalloc(void **start, size_t bytes) { return !(*start = malloc(bytes)); }
int cudaMemcpy(void *to, const void *from, size_t bytes) { return !memcpy(to, from, bytes); }

int cudaLaunchKernel(const char *kernel, dim3 grid, dim3 block, void ***arguments) {
  FILE *runs = fopen(getenv("FAKE_RUNS"), "a");
  fprintf(runs, "%d\n", getpid()), fclose(runs);
  const bool copies = !strcmp(kernel, "stream_copy");
  if (copies && grid.x == 1 && told("hang")) sleep(600);
  if (copies && told("crash")) fputs("Assertion failed\n", stderr), abort();
  if (copies && !told("wrong")) memcpy(*arguments[1], *arguments[0], 16 * grid.x * block.x);
  return printf("gpu_sim_cycle = %u\n", 1000 + grid.x * block.x), 0;
}
}
