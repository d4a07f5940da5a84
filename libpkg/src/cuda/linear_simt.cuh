// Products in float32 arithmetic, for float32 input and for GPUs without tensor cores.
#pragma once

#include "cuda/operands.cuh"

namespace pkg::detail::cuda {

constexpr int kVectorThreads = 128;

// For a few rows. The block's threads split the depth, and use each value of x for kFeatures sums.
template <int kRows, int kFeatures, bool kAligned>
__global__ void __launch_bounds__(kVectorThreads) linear_vector(const LinearArgs args) {
  __shared__ float table[16];
  __shared__ float of_warp[kVectorThreads / 32][kRows * kFeatures];
  share_table(args.weights.format, table);
  const Corner corner = corner_of_block<kRows>(args, kFeatures);

  float sums[kRows][kFeatures] = {};
#pragma unroll 1
  for (int64_t k = threadIdx.x * 8; k < args.depth; k += kVectorThreads * 8) {
    float w[kFeatures][8];
#pragma unroll
    for (int f = 0; f < kFeatures; ++f) {
      load_weights(args, kAligned, table, corner.feature + f, k, w[f]);
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      float x[8];
      load_x(args, kAligned, corner.row + r, k, x);
#pragma unroll
      for (int i = 0; i < 8 * kFeatures; ++i) sums[r][i / 8] += x[i % 8] * w[i / 8][i % 8];
    }
  }

#pragma unroll
  for (int i = 0; i < kRows * kFeatures; ++i) {
    float sum = sums[i / kFeatures][i % kFeatures];
#pragma unroll
    for (int distance = 16; distance > 0; distance /= 2) {
      sum += __shfl_xor_sync(kAllLanes, sum, distance);
    }
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32][i] = sum;
  }
  __syncthreads();
  if (threadIdx.x < kRows * kFeatures) {
    float sum = 0;
    for (const auto& partial : of_warp) sum += partial[threadIdx.x];
    store_y_of_any_type(args, corner.row + threadIdx.x / kFeatures,
                        corner.feature + threadIdx.x % kFeatures, sum);
  }
}

constexpr int kTiledThreads = 256;
constexpr int kTiledEdge = 64;

// For many rows. Each thread computes 4 x 4 of a 64 x 64 tile.
static __global__ void __launch_bounds__(kTiledThreads) linear_tiled(const LinearArgs args) {
  constexpr int kDepth = 32;
  __shared__ float table[16];
  __shared__ __align__(16) float xs[kDepth][kTiledEdge];
  __shared__ __align__(16) float ws[kDepth][kTiledEdge];
  share_table(args.weights.format, table);
  const Corner corner = corner_of_block<kTiledEdge>(args, kTiledEdge);
  const int line = threadIdx.x / 4;
  const int column = threadIdx.x % 4 * 8;
  const int row = threadIdx.x / 16 * 4;
  const int feature = threadIdx.x % 16 * 4;

  float sums[4][4] = {};
  for (int64_t k = 0; k < args.depth; k += kDepth) {
    float x[8], w[8];
    load_x(args, args.aligned, corner.row + line, k + column, x);
    load_weights(args, args.aligned, table, corner.feature + line, k + column, w);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      // The exclusive or spreads the four threads of a line over the banks.
      xs[column + i][line ^ column] = x[i];
      ws[column + i][line ^ column] = w[i];
    }
    __syncthreads();
#pragma unroll 1
    for (int group = 0; group < kDepth; group += 8) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        unpack_vector<float>(*reinterpret_cast<const uint4*>(&xs[group + i][row ^ group]), x);
        unpack_vector<float>(*reinterpret_cast<const uint4*>(&ws[group + i][feature ^ group]), w);
#pragma unroll
        for (int j = 0; j < 16; ++j) sums[j / 4][j % 4] += x[j / 4] * w[j % 4];
      }
    }
  }
#pragma unroll
  for (int j = 0; j < 16; ++j) {
    store_y_of_any_type(args, corner.row + row + j / 4, corner.feature + feature + j % 4,
                        sums[j / 4][j % 4]);
  }
}

}  // namespace pkg::detail::cuda
