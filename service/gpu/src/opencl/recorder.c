/* Preloaded into an OpenCL host program. It adds build options, turns profiling on, and reports sources, failures
 * and times on standard error, where host.rs picks them out. A report is one line: the byte 036, a kind, a number,
 * a value, and text in hexadecimal. It declares what it needs of OpenCL, so that it builds without the headers. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef void *Object;
typedef int InfoCall(Object, unsigned, size_t, void *, size_t *);

enum {
  DEVICE_NOT_FOUND = -1, QUEUE_PROFILING = 2, QUEUE_PROPERTIES = 0x1093, PROGRAM_DEVICES = 0x1163, BUILD_LOG = 0x1183,
  KERNEL_NAME = 0x1190, PROFILING_START = 0x1282, PROFILING_END = 0x1283, MOST = 256
};

/* The loader's function of the same name and type as one that is defined here. */
#define REAL(name) ((__typeof__(&name))real(#name))

static int output = -1;
static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;
static atomic_long commands, unfinished;

static void *real(const char *name) {
  void *found = dlsym(RTLD_NEXT, name);
  /* A plugin of the program may have loaded OpenCL for itself alone. */
  void *loader = found ? NULL : dlopen("libOpenCL.so.1", RTLD_LAZY);
  return loader ? dlsym(loader, name) : found;
}

__attribute__((constructor)) static void start(void) {
  /* The program may close or move its own standard error. */
  output = fcntl(2, F_DUPFD_CLOEXEC, 100);
  /* The path is relative to the program, so it leads nowhere for a linker that the driver starts. */
  unsetenv("LD_PRELOAD");
}

static void report(const char *kind, long number, long long value, const char *text, size_t length) {
  char *line = malloc(2 * length + 100);
  if (!line) return;
  size_t size = sprintf(line, "\036%s %ld %lld ", kind, number, value);
  for (size_t i = 0; i < length; i++) size += sprintf(line + size, "%02x", (unsigned char)text[i]);
  line[size++] = '\n';
  pthread_mutex_lock(&writing);
  ssize_t written = 0;
  for (size_t at = 0; at < size && (written = write(output, line + at, size - at)) > 0;) at += written;
  pthread_mutex_unlock(&writing);
  free(line);
}

/* Devices: where one was chosen, the program sees no other. */

static int chosen(unsigned position[2]) {
  const char *text = getenv("OPTGYM_CL_DEVICE");
  return text && sscanf(text, "%u %u", &position[0], &position[1]) == 2;
}

static int only(Object found, unsigned room, Object *list, unsigned *count) {
  if (list && room) *list = found;
  if (count) *count = !!found;
  return found ? 0 : DEVICE_NOT_FOUND;
}

int clGetPlatformIDs(unsigned room, Object *list, unsigned *count) {
  unsigned position[2];
  if (!chosen(position)) return REAL(clGetPlatformIDs)(room, list, count);
  Object all[MOST] = {0};
  REAL(clGetPlatformIDs)(MOST, all, NULL);
  return only(all[position[0] % MOST], room, list, count);
}

int clGetDeviceIDs(Object platform, uint64_t type, unsigned room, Object *list, unsigned *count) {
  unsigned position[2];
  if (!chosen(position)) return REAL(clGetDeviceIDs)(platform, type, room, list, count);
  Object platforms[MOST] = {0}, all[MOST] = {0};
  REAL(clGetPlatformIDs)(MOST, platforms, NULL);
  REAL(clGetDeviceIDs)(platforms[position[0] % MOST], 0xffffffff, MOST, all, NULL);
  return only(all[position[1] % MOST], room, list, count);
}

Object clCreateContextFromType(const intptr_t *properties, uint64_t type, void *notify, void *data, int *status) {
  unsigned position[2];
  Object device = NULL;
  if (!chosen(position) || clGetDeviceIDs(NULL, type, 1, &device, NULL))
    return REAL(clCreateContextFromType)(properties, type, notify, data, status);
  Object (*create)(const intptr_t *, unsigned, const Object *, void *, void *, int *) = real("clCreateContext");
  return create(properties, 1, &device, notify, data, status);
}

/* Queues: all are profiled. */

Object clCreateCommandQueue(Object context, Object device, uint64_t properties, int *status) {
  return REAL(clCreateCommandQueue)(context, device, properties | QUEUE_PROFILING, status);
}

Object clCreateCommandQueueWithProperties(Object context, Object device, const uint64_t *given, int *status) {
  uint64_t properties[MOST] = {QUEUE_PROPERTIES, QUEUE_PROFILING};
  for (size_t size = 2; given && given[0] && size < MOST - 2; given += 2) {
    if (given[0] == QUEUE_PROPERTIES) {
      properties[1] |= given[1];
    } else {
      properties[size++] = given[0];
      properties[size++] = given[1];
    }
  }
  return REAL(clCreateCommandQueueWithProperties)(context, device, properties, status);
}

/* Programs. */

Object clCreateProgramWithSource(Object context, unsigned count, const char **parts, const size_t *lengths,
                                 int *status) {
  Object program = REAL(clCreateProgramWithSource)(context, count, parts, lengths, status);
  long number = commands++;
  for (unsigned i = 0; program && i < count; i++)
    report("source", number, 0, parts[i], strnlen(parts[i], lengths && lengths[i] ? lengths[i] : SIZE_MAX / 2));
  return program;
}

static char *with_ours(const char *options) {
  const char *ours = getenv("OPTGYM_CL_OPTIONS");
  char *all;
  if (asprintf(&all, "%s %s", options ? options : "", ours ? ours : "") < 0) abort();
  return all;
}

static int built(Object program, unsigned count, const Object *devices, char *options, int status) {
  int (*build_info)(Object, Object, unsigned, size_t, void *, size_t *) = real("clGetProgramBuildInfo");
  Object all[MOST] = {count && devices ? devices[0] : NULL};
  if (!all[0]) ((InfoCall *)real("clGetProgramInfo"))(program, PROGRAM_DEVICES, sizeof all, all, NULL);
  size_t size = 0;
  build_info(program, all[0], BUILD_LOG, 0, NULL, &size);
  char *log = calloc(size + 1, 1);
  if (log) {
    build_info(program, all[0], BUILD_LOG, size, log, NULL);
    report("build", commands++, status, log, strlen(log));
  }
  free(log);
  free(options);
  return status;
}

int clBuildProgram(Object program, unsigned count, const Object *devices, const char *options, void *notify,
                   void *data) {
  char *all = with_ours(options);
  return built(program, count, devices, all, REAL(clBuildProgram)(program, count, devices, all, notify, data));
}

int clCompileProgram(Object program, unsigned count, const Object *devices, const char *options, unsigned headers,
                     const Object *sources, const char **names, void *notify, void *data) {
  char *all = with_ours(options);
  int status = REAL(clCompileProgram)(program, count, devices, all, headers, sources, names, notify, data);
  return built(program, count, devices, all, status);
}

/* Commands. Each is timed by a callback, since waiting for it here could hold up one that it waits for. */

struct Command {
  const char *kind;
  long number;
  char name[1024];
};

static void finished(Object event, int status, void *data) {
  struct Command *command = data;
  InfoCall *profile = real("clGetEventProfilingInfo");
  uint64_t from = 0, to = 0;
  if (!status) status = profile(event, PROFILING_START, sizeof from, &from, NULL);
  if (!status) status = profile(event, PROFILING_END, sizeof to, &to, NULL);
  long long value = status ? status : to > from ? (long long)(to - from) : 0;
  report(status ? "fault" : command->kind, command->number, value, command->name, strlen(command->name));
  free(command);
  unfinished--;
}

/* A callback can come a moment after the program has seen its command finish. */
static void wait_for_callbacks(void) {
  for (int waited = 0; unfinished && waited < 1000; waited++) usleep(1000);
}

static void register_wait(void) { atexit(wait_for_callbacks); }

/* What a command works on: a kernel, or for a transfer so many of a unit. */
typedef struct {
  Object kernel;
  size_t count;
  const char *unit;
} Subject;

#define KERNEL(kernel) ((Subject){kernel, 0, NULL})
#define BYTES(count) ((Subject){NULL, count, "bytes"})
#define REGION(sizes, unit) ((Subject){NULL, sizes ? sizes[0] * sizes[1] * sizes[2] : 0, unit})

/* The program gets the event if it `wanted` one. */
static int enqueued(const char *kind, Subject subject, int status, Object event, Object *wanted) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  struct Command *command = calloc(1, sizeof *command);
  if (!command) abort();
  command->kind = kind;
  command->number = commands++;
  if (subject.unit) sprintf(command->name, "%zu %s", subject.count, subject.unit);
  else ((InfoCall *)real("clGetKernelInfo"))(subject.kernel, KERNEL_NAME, sizeof command->name, command->name, NULL);
  if (status) {
    report("refused", command->number, status, command->name, strlen(command->name));
    free(command);
    return status;
  }
  pthread_once(&once, register_wait);
  unfinished++;
  int (*set_callback)(Object, int, void (*)(Object, int, void *), void *) = real("clSetEventCallback");
  if (set_callback(event, 0, finished, command)) finished(event, DEVICE_NOT_FOUND, command);
  /* A driver keeps an event until it has made its callbacks. */
  if (wanted) *wanted = event;
  else ((int (*)(Object))real("clReleaseEvent"))(event);
  return 0;
}

/* Defines a function whose last parameters are a wait list and an event. */
#define LIST(...) __VA_ARGS__
#define COMMAND(name, kind, subject, parameters, arguments)                                     \
  int name(Object queue, LIST parameters, unsigned waits, const Object *list, Object *wanted) { \
    Object event = NULL;                                                                        \
    int status = REAL(name)(queue, LIST arguments, waits, list, &event);                        \
    return enqueued(kind, subject, status, event, wanted);                                      \
  }

/* One size for each axis. */
typedef const size_t *Sizes;

/* Each of these has the same parameters to read and to write. */
#define BUFFER(name, kind)                                                                                \
  COMMAND(name, kind, BYTES(bytes), (Object buffer, unsigned blocks, size_t at, size_t bytes, void *host), \
          (buffer, blocks, at, bytes, host))
#define RECTANGLE(name, kind)                                                                               \
  COMMAND(name, kind, REGION(region, "bytes"),                                                              \
          (Object buffer, unsigned blocks, Sizes at, Sizes host_at, Sizes region, size_t row, size_t slice, \
           size_t host_row, size_t host_slice, void *host),                                                 \
          (buffer, blocks, at, host_at, region, row, slice, host_row, host_slice, host))
#define IMAGE(name, kind)                                                                                \
  COMMAND(name, kind, REGION(region, "pixels"),                                                          \
          (Object image, unsigned blocks, Sizes at, Sizes region, size_t row, size_t slice, void *host), \
          (image, blocks, at, region, row, slice, host))

COMMAND(clEnqueueNDRangeKernel, "kernel", KERNEL(kernel),
        (Object kernel, unsigned axes, Sizes offset, Sizes global, Sizes local), (kernel, axes, offset, global, local))
COMMAND(clEnqueueTask, "kernel", KERNEL(kernel), (Object kernel), (kernel))
BUFFER(clEnqueueWriteBuffer, "write")
BUFFER(clEnqueueReadBuffer, "read")
RECTANGLE(clEnqueueWriteBufferRect, "write")
RECTANGLE(clEnqueueReadBufferRect, "read")
IMAGE(clEnqueueWriteImage, "write")
IMAGE(clEnqueueReadImage, "read")
COMMAND(clEnqueueCopyBuffer, "copy", BYTES(bytes), (Object from, Object to, size_t from_at, size_t to_at, size_t bytes),
        (from, to, from_at, to_at, bytes))
COMMAND(clEnqueueFillBuffer, "fill", BYTES(bytes),
        (Object buffer, const void *pattern, size_t size, size_t at, size_t bytes), (buffer, pattern, size, at, bytes))

void *clEnqueueMapBuffer(Object queue, Object buffer, unsigned blocks, uint64_t flags, size_t offset, size_t bytes,
                         unsigned waits, const Object *list, Object *wanted, int *result) {
  Object event = NULL;
  int status;
  void *memory = REAL(clEnqueueMapBuffer)(queue, buffer, blocks, flags, offset, bytes, waits, list, &event, &status);
  enqueued("map", BYTES(bytes), status, event, wanted);
  if (result) *result = status;
  return memory;
}
