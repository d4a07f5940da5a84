/* As much of libcuda.so.1 as the doctor calls. Tests choose its behaviour with macros. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifndef CUDA
#define CUDA 13000
#endif
#ifndef STATUS
#define STATUS 0
#endif
#ifndef GPUS
#define GPUS 90
#endif
#ifndef NAME
#define NAME "Fake GPU"
#endif
#ifndef ON_LOAD
#define ON_LOAD
#endif
#ifndef ON_INIT
#define ON_INIT
#endif

static const int capabilities[] = {GPUS};

__attribute__((constructor)) static void loaded(void) { ON_LOAD; }

int cuInit(unsigned flags) {
  (void)flags;
  ON_INIT;
  return STATUS;
}

int cuDriverGetVersion(int* version) {
  *version = CUDA;
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = sizeof capabilities / sizeof *capabilities;
  return 0;
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return 0;
}

int cuDeviceGetName(char* name, int size, int device) {
  snprintf(name, (size_t)size, "%s %d", NAME, device);
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  *value = attribute == 75 ? capabilities[device] / 10 : capabilities[device] % 10;
  return 0;
}
