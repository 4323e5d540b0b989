/* Passes numbers through an image and a buffer with OpenCL's rarer calls, and fails if they come out wrong. */
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>

int main(void) {
  cl_context context = clCreateContextFromType(NULL, CL_DEVICE_TYPE_GPU, NULL, NULL, NULL);
  cl_device_id device;
  if (clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof device, &device, NULL)) return 1;
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  const char *source = "kernel void add(global int *x) { x[16 + get_global_id(0)] += 100; }";
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
  cl_kernel kernel = clCreateKernel(program, "add", NULL);

  int first[16], second[16], last[8], seven = 7;
  for (int i = 0; i < 16; i++) first[i] = i;
  const size_t zero[3] = {0}, pixels[3] = {2, 2, 1}, all[3] = {16, 4, 1}, half[3] = {8, 4, 1}, lower[3] = {0, 4, 0};
  cl_image_format format = {CL_RGBA, CL_SIGNED_INT32};
  cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, 2, 2};
  cl_mem image = clCreateImage(context, CL_MEM_READ_WRITE, &format, &shape, NULL, NULL);
  clEnqueueWriteImage(queue, image, CL_TRUE, zero, pixels, 0, 0, first, 0, NULL, NULL);
  clEnqueueReadImage(queue, image, CL_TRUE, zero, pixels, 0, 0, second, 0, NULL, NULL);

  const size_t items = 16;
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 128, NULL, NULL);
  clEnqueueFillBuffer(queue, buffer, &seven, sizeof seven, 0, 128, 0, NULL, NULL);
  clEnqueueWriteBufferRect(queue, buffer, CL_TRUE, zero, zero, all, 16, 0, 16, 0, second, 0, NULL, NULL);
  clEnqueueCopyBuffer(queue, buffer, buffer, 0, 64, 64, 0, NULL, NULL);
  clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
  clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);
  clEnqueueReadBufferRect(queue, buffer, CL_TRUE, lower, zero, half, 16, 0, 8, 0, last, 0, NULL, NULL);
  int *mapped = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 48, 16, 0, NULL, NULL, NULL);
  return last[7] != 113 || mapped[3] != 15;
}
