// The CUDA runtime: errors that name their cause, the current device, and launches.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "cuda/kernels.hpp"

#if CUDART_VERSION / 1000 == 11
#define PKG_CUDA_MAJOR "11"
#elif CUDART_VERSION / 1000 == 12
#define PKG_CUDA_MAJOR "12"
#elif CUDART_VERSION / 1000 == 13
#define PKG_CUDA_MAJOR "13"
#else
#error "libpkg supports CUDA 11, 12 and 13"
#endif

namespace pkg::detail::cuda {

// Throws Failure unless `error` is cudaSuccess.
void check(cudaError_t error, const char* action);

// Makes a device current, and the caller's current again afterwards.
class DeviceScope {
 public:
  explicit DeviceScope(int32_t device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  int previous_ = 0;
  bool switched_ = false;
};

int device_attribute(cudaDeviceAttr attribute, int32_t device);

// Whether the code that the driver loaded for the current device has a real body for `function`.
bool is_present(const void* function);

void launch(const void* function, int64_t blocks, int threads, int shared_bytes, void* args,
            void* stream);

template <class Args>
void launch(const Kernel<Args>& kernel, int64_t blocks, Args args, void* stream) {
  launch(reinterpret_cast<const void*>(kernel.function), blocks, kernel.threads,
         kernel.shared_bytes, &args, stream);
}

}  // namespace pkg::detail::cuda
