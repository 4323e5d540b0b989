/* An ordinary OpenCL program, which knows nothing of optgym. Its queue is not profiled, and it asks for one event.
 * It reads its kernels from the file that its argument names. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>

int main(int argc, char **argv) {
  static char text[4096];
  FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
  if (!file || !fread(text, 1, sizeof text - 1, file)) return 0;

  cl_platform_id platform;
  cl_device_id device;
  clGetPlatformIDs(1, &platform, NULL);
  if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL)) return fputs("no GPU\n", stderr), 3;
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  const char *parts[] = {"// Its own header.\n", text};
  cl_program program = clCreateProgramWithSource(context, 2, parts, NULL, NULL);
  if (clBuildProgram(program, 0, NULL, "-DOWN=3", NULL, NULL)) return 1;

  int numbers[64];
  size_t items = 64;
  for (int i = 0; i < 64; i++) numbers[i] = i;
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof numbers, NULL, NULL);
  clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof numbers, numbers, 0, NULL, NULL);
  const char *names[] = {"add", "square", "add"};
  cl_event last;
  for (int i = 0; i < 3; i++) {
    cl_kernel kernel = clCreateKernel(program, names[i], NULL);
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    if (clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, i == 2 ? &last : NULL)) return 2;
    clReleaseKernel(kernel);
  }
  if (clWaitForEvents(1, &last) || clReleaseEvent(last)) return 4;
  clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof numbers, numbers, 0, NULL, NULL);
  fputs("done", stderr);
  printf("%d\n", numbers[63]);
}
