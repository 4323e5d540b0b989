/* Stands in for the HIP runtime, to inject the fault that the variable FAULT names. Whatever the code object holds,
 * a launch does what this kernel would: kernel void k(global int *out, int step) { out[id] = id * step; } */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int has(const char *fault) { return !strcmp(getenv("FAULT"), fault); }

#define SUCCEEDS(name) int name() { return 0; }
SUCCEEDS(hipInit) SUCCEEDS(hipDeviceGet) SUCCEEDS(hipDevicePrimaryCtxRetain) SUCCEEDS(hipCtxSetCurrent)
SUCCEEDS(hipMemcpyDtoD) SUCCEEDS(hipModuleUnload) SUCCEEDS(hipEventCreateWithFlags)
SUCCEEDS(hipEventRecord)

const char *hipGetErrorString(int status) { return "an injected fault"; }
int hipDeviceGetName(char *name, int room, int device) { return !strncpy(name, "A stand-in", room); }
int hipDeviceSynchronize(void) { return has("fault"); }

static int allocated, freed;
int hipFree(void *address) { return !++freed; }
int hipMalloc(void **address, size_t bytes) {
  fprintf(stderr, "allocation %d, after %d freed\n", ++allocated, freed);
  return !(*address = malloc(bytes));
}

int hipMemcpyHtoD(void *to, const void *from, size_t bytes) { return !memcpy(to, from, bytes); }
int hipMemcpyDtoH(void *to, const void *from, size_t bytes) { return !memcpy(to, from, bytes); }
int hipModuleLoadData(void **module, const char *image) { return has("load") || memcmp(image, "\177ELF", 4); }
int hipModuleGetFunction(void **function, void *module, const char *name) { return strcmp(name, "k") != 0; }
int hipEventElapsedTime(float *milliseconds, void *start, void *end) { return !(*milliseconds = 250); }

int hipModuleLaunchKernel(void *function, unsigned groups, unsigned gy, unsigned gz, unsigned size, unsigned y,
                          unsigned z, unsigned shared, void *stream, void **arguments, void **extra) {
  if (has("abort")) abort();
  while (has("hang")) pause();
  int *out = *(int **)arguments[0], step = *(int *)arguments[1];
  for (int id = has("skip") ? 2 : 0; id < groups * size; id++) out[id] = id * step;
  return has("launch");
}
