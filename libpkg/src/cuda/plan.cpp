#include "cuda/plan.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <map>
#include <mutex>
#include <optional>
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
  std::optional<Path> path;
  bool cublas;
};

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::optional<Path> read_path() {
  const std::string name = environment("PKG_GPU_PATH");
  if (name.empty() || name == "auto") return std::nullopt;
  if (name == "wgmma") return Path::kWgmma;
  if (name == "mma") return Path::kMma;
  if (name == "wmma") return Path::kWmma;
  if (name == "simt") return Path::kSimt;
  throw Failure(PKG_ERROR_INVALID_ARGUMENT,
                "PKG_GPU_PATH is '" + name + "'; it must be auto, wgmma, mma, wmma or simt");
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
  // Shared memory is taken from the L1 cache, and copies of single scales stall without some.
  // Forced to run as Ampere, take no more than its smallest parts have.
  const int most = (switches().path == Path::kMma ? 99 : 195) * 1024;
  const int shared_bytes =
      std::min(device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, device), most);
  return {std::min(loaded, switches().path.value_or(loaded)),
          device_attribute(cudaDevAttrMultiProcessorCount, device), shared_bytes};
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

// The estimates below are microseconds, fitted to an H100. They only rank the choices, so on other
// GPUs it is their ratios that must hold.
struct Choice {
  LinearKernel kernel;
  double time;
};

// A processor runs one block at a time, and a block takes `step_time` for each 64 columns.
Choice estimate(const Gpu& gpu, const LinearShape& shape, const LinearKernel& kernel,
                double step_time) {
  const int64_t waves = divide_up(blocks_of(kernel, shape), gpu.processors);
  const double block_time = 2.5 + step_time * static_cast<double>(shape.in_features / 64);
  return {kernel, static_cast<double>(waves) * block_time};
}

double estimate_cublas(const Gpu& gpu, const LinearShape& shape) {
  const double weights = static_cast<double>(shape.out_features * shape.in_features);
  const double rows = static_cast<double>(std::max<int64_t>(shape.rows, 256));
  return 5 + weights / gpu.processors * (1.15e-4 + rows * 3.3e-7);
}

// Needs a pipelined shape.
Choice fastest(const Gpu& gpu, const LinearShape& shape) {
  Choice best = {wmma_kernel(shape.dtype), std::numeric_limits<double>::infinity()};
  const auto consider = [&](const LinearKernel& kernel, double step_time) {
    const Choice choice = estimate(gpu, shape, kernel, step_time);
    if (choice.time < best.time) best = choice;
  };
  for (int features = 16; features <= 128; features += 16) {
    const LinearKernel kernel = mma_kernel(shape.dtype, shape.rows, features, gpu.shared_bytes);
    if (kernel.stages >= 2) consider(kernel, 0.06 + 0.0017 * features);
  }
  if (gpu.path == Path::kWgmma && shape.rows > 32 && shape.out_features % 2 == 0) {
    if (switches().path == Path::kWgmma) return {wgmma_kernel(shape.dtype, shape.rows), 0};
    for (const int rows : {64, 128, 256}) {
      consider(wgmma_kernel(shape.dtype, rows), 0.36 + 0.0016 * rows);
    }
  }
  return best;
}

}  // namespace

int64_t blocks_of(const LinearKernel& kernel, const LinearShape& shape) {
  return divide_up(shape.rows, kernel.rows) * divide_up(shape.out_features, kernel.features);
}

LinearKernel choose_kernel(const LinearShape& shape, bool aligned, int32_t device) {
  const Gpu gpu = gpu_of(device);
  if (aligned && is_pipelined(gpu, shape)) return fastest(gpu, shape).kernel;
  if (has_tensor_cores(gpu, shape.dtype) && shape.rows > 4) return wmma_kernel(shape.dtype);
  return shape.rows <= (aligned ? 24 : 4) ? vector_kernel(shape.rows, aligned) : tiled_kernel();
}

bool prefers_cublas(const LinearShape& shape, int32_t device) {
  const Gpu gpu = gpu_of(device);
  if (shape.rows <= 32 || !switches().cublas) return false;
  bool pays = shape.dtype != PKG_BFLOAT16;  // cuBLAS has bfloat16 only on tensor cores
  if (is_pipelined(gpu, shape)) {
    pays = estimate_cublas(gpu, shape) < fastest(gpu, shape).time;
  } else if (has_tensor_cores(gpu, shape.dtype)) {
    pays = shape.rows > 64;
  }
  return pays && cublas::is_available();
}

}  // namespace pkg::detail::cuda
