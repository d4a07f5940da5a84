/* As much of libnvidia-ml.so.1 as the chooser calls. GPUS lists capabilities, times ten. */
static const int capabilities[] = {GPUS};

int nvmlInit_v2(void) { return 0; }

int nvmlShutdown(void) { return 0; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = sizeof capabilities / sizeof *capabilities;
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const int** device) {
  *device = &capabilities[index];
  return 0;
}

int nvmlDeviceGetCudaComputeCapability(const int* device, int* major, int* minor) {
  *major = *device / 10;
  *minor = *device % 10;
  return 0;
}
