// What host code knows of the kernels: their arguments and their launch shapes.
#pragma once

#include <pkg/pkg.h>

#include <cstdint>

namespace pkg::detail::cuda {

// Each kernel takes one struct, and runs on a one-dimensional grid.
template <class Args>
struct Kernel {
  void (*function)(Args);
  int threads;
  int shared_bytes;
};

// Where an architecture lacks a kernel's instructions, the kernel is an empty one that allows only
// this many threads. That tells the host what the driver really loaded, which the GPU's compute
// capability does not: it may be PTX, or machine code for an older GPU.
constexpr int kAbsentKernelThreads = 32;

// How many values one thread block quantises or dequantises.
constexpr int kValuesPerTile = 4096;

struct Weights {
  const uint8_t* codes;
  const float* scales;
  pkg_format format;
  int block_shift;  // log2 of the block size
};

struct QuantizeArgs {
  const void* values;
  uint8_t* codes;
  float* scales;
  int64_t count;
  pkg_format format;
  int block_shift;
  bool aligned;  // values to 16 bytes, codes to 4
};

struct DequantizeArgs {
  Weights weights;
  void* values;
  int64_t first;  // the index of the weight that goes to values[0]; a multiple of 8
  int64_t count;
  bool aligned;  // values to 16 bytes, codes to 4
};

struct LinearArgs {
  Weights weights;
  const void* x;
  const void* bias;
  void* y;
  int64_t rows;
  int64_t features;  // out_features
  int64_t depth;     // in_features
  pkg_dtype dtype;
  bool aligned;  // x and codes to 16 bytes, y to 4, depth to 8 values
  // For the few-row kernel only, which the host fits to the shape and the GPU.
  int block_features;
  int stages;
};

// One thread block computes `rows` x `features` of y. Blocks that share weights are neighbours.
struct LinearKernel : Kernel<LinearArgs> {
  int rows;
  int features;
  int stages = 0;  // as in LinearArgs
};

Kernel<QuantizeArgs> quantize_kernel(pkg_dtype dtype);
Kernel<DequantizeArgs> dequantize_kernel(pkg_dtype dtype);

// Any GPU, type, shape and alignment.
LinearKernel vector_kernel(int64_t rows, bool aligned);
LinearKernel tiled_kernel();

// Any shape and alignment. float16 from compute capability 7.0, bfloat16 from 8.0.
LinearKernel wmma_kernel(pkg_dtype dtype);

// The pipelined kernels take 16-bit types, aligned arrays, and a depth that is a positive multiple
// of 64 and at most this, which keeps offsets within a tile to 32 bits.
constexpr int64_t kMaxPipelinedDepth = int64_t{1} << 22;

// For few rows, from compute capability 8.0. `features` is a multiple of 16, up to 128. It gets as
// many stages as fit in `shared_bytes`, and is of no use with fewer than two.
LinearKernel mma_kernel(pkg_dtype dtype, int64_t rows, int features, int shared_bytes);

// For many rows, on sm_90a. Also needs an even out_features.
LinearKernel wgmma_kernel(pkg_dtype dtype, int64_t rows);

}  // namespace pkg::detail::cuda
