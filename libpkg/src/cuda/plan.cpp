#include "cuda/plan.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>

#include "cuda/cublas.hpp"
#include "cuda/runtime.hpp"
#include "format/failure.hpp"
#include "format/sizes.hpp"

namespace pkg::detail::cuda {
namespace {

// Each path adds kernels to those before it.
enum class Path { kSimt, kWmma, kMma, kWgmma };

struct Switches {
  Path newest_path;
  bool cublas;
};

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

Path read_path() {
  const std::string name = environment("PKG_GPU_PATH");
  if (name.empty() || name == "auto") return Path::kWgmma;
  if (name == "mma") return Path::kMma;
  if (name == "wmma") return Path::kWmma;
  if (name == "simt") return Path::kSimt;
  throw Failure(PKG_ERROR_INVALID_ARGUMENT,
                "PKG_GPU_PATH is '" + name + "'; it must be auto, mma, wmma or simt");
}

bool read_cublas() {
  const std::string value = environment("PKG_CUBLAS");
  if (value.empty() || value == "1") return true;
  if (value == "0") return false;
  throw Failure(PKG_ERROR_INVALID_ARGUMENT, "PKG_CUBLAS is '" + value + "'; it must be 0 or 1");
}

const Switches& switches() {
  static const Switches read = {read_path(), read_cublas()};
  return read;
}

struct Gpu {
  Path path;
  int processors;
  int shared_bytes;
};

bool has(const LinearKernel& kernel) {
  return is_present(reinterpret_cast<const void*>(kernel.function));
}

Gpu inspect(int32_t device) {
  const Path loaded = has(wgmma_kernel(PKG_FLOAT16, 1)) ? Path::kWgmma
                      : has(wmma_kernel(PKG_BFLOAT16))  ? Path::kMma
                      : has(wmma_kernel(PKG_FLOAT16))   ? Path::kWmma
                                                        : Path::kSimt;
  return {std::min(loaded, switches().newest_path),
          device_attribute(cudaDevAttrMultiProcessorCount, device),
          device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, device)};
}

Gpu gpu_of(int32_t device) {
  static std::mutex mutex;
  static std::map<int32_t, Gpu> known;
  const std::lock_guard<std::mutex> lock(mutex);
  auto found = known.find(device);
  if (found == known.end()) found = known.emplace(device, inspect(device)).first;
  return found->second;
}

bool has_tensor_cores(const Gpu& gpu, pkg_dtype dtype) {
  return dtype != PKG_FLOAT32 && gpu.path >= (dtype == PKG_FLOAT16 ? Path::kWmma : Path::kMma);
}

bool is_pipelined(const Gpu& gpu, const LinearShape& shape) {
  return gpu.path >= Path::kMma && shape.dtype != PKG_FLOAT32 && shape.in_features > 0 &&
         shape.in_features % 64 == 0 && shape.in_features <= kMaxPipelinedDepth;
}

// A processor runs one block at a time, so blocks are sized to fill whole waves.
LinearKernel fit_few_rows(const Gpu& gpu, const LinearShape& shape) {
  const int64_t tiles = divide_up(shape.out_features, 16) * divide_up(shape.rows, 32);
  for (int64_t most = 8;; --most) {
    const int64_t waves = divide_up(tiles, most * gpu.processors);
    const int features = 16 * static_cast<int>(divide_up(tiles, waves * gpu.processors));
    const LinearKernel kernel = mma_kernel(shape.dtype, shape.rows, features, gpu.shared_bytes);
    if (kernel.stages >= 2 || most == 1) return kernel;
  }
}

}  // namespace

LinearKernel choose_kernel(const LinearShape& shape, bool aligned, int32_t device) {
  const Gpu gpu = gpu_of(device);
  if (aligned && is_pipelined(gpu, shape)) {
    if (gpu.path == Path::kWgmma && shape.rows > 32 && shape.out_features % 2 == 0) {
      return wgmma_kernel(shape.dtype, shape.rows);
    }
    return fit_few_rows(gpu, shape);
  }
  if (has_tensor_cores(gpu, shape.dtype) && shape.rows > 4) return wmma_kernel(shape.dtype);
  return shape.rows <= (aligned ? 16 : 4) ? vector_kernel(shape.rows, aligned) : tiled_kernel();
}

bool prefers_cublas(const LinearShape& shape, int32_t device) {
  const Gpu gpu = gpu_of(device);
  if (shape.dtype == PKG_BFLOAT16 && !has_tensor_cores(gpu, shape.dtype)) return false;
  return shape.rows > 64 && switches().cublas && cublas::is_available();
}

}  // namespace pkg::detail::cuda
