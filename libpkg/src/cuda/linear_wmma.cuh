// The product on any tensor cores: for Volta and Turing, and for shapes that faster kernels refuse.
#pragma once

#include <mma.h>

#include <type_traits>

#include "cuda/operands.cuh"

namespace pkg::detail::cuda {

constexpr int kWmmaThreads = 256;
constexpr int kWmmaRows = 64;
constexpr int kWmmaFeatures = 64;

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
template <class T>
constexpr bool kHasWmma = true;
#else
template <class T>
constexpr bool kHasWmma = __CUDA_ARCH__ >= 700 && std::is_same_v<T, Half>;
#endif

// Each warp computes 32 rows x 16 features from tiles that the block decodes into shared memory.
template <class T>
__global__ void __launch_bounds__(kHasWmma<T> ? kWmmaThreads : kAbsentKernelThreads)
    linear_wmma([[maybe_unused]] const LinearArgs args) {
#if __CUDA_ARCH__ >= 700
  if constexpr (kHasWmma<T>) {
    namespace wmma = nvcuda::wmma;
    constexpr int kDepth = 128;
    constexpr int kPitch = kDepth + 8;
    constexpr int kLinesPerPass = kWmmaThreads / (kDepth / 8);
    constexpr int kPasses = kWmmaRows / kLinesPerPass;
    static_assert(kWmmaRows == kWmmaFeatures);
    __shared__ float table[16];
    __shared__ __align__(32) uint4 tiles[2][kWmmaRows][kPitch / 8];
    share_table(args.weights.format, table);
    const Corner corner = corner_of_block<kWmmaRows>(args, kWmmaFeatures);
    const int line = threadIdx.x / (kDepth / 8), column = threadIdx.x % (kDepth / 8);
    const int row = threadIdx.x / 128 * 16;
    const int feature = threadIdx.x / 32 % 4 * 16;

    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums[2];
    for (auto& sum : sums) wmma::fill_fragment(sum, 0.0f);

    // In an aligned problem, the next tiles are on their way while these are multiplied.
    uint4 next_x[kPasses] = {};
    Octet next_w[kPasses] = {};
    const auto fetch = [&](int64_t k) {
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) {
        const int own = pass * kLinesPerPass + line;
        next_w[pass] = load_octet(args, corner.feature + own, k + column * 8);
        if (corner.row + own < args.rows) {
          next_x[pass] = load_x_vector<T>(args, true, corner.row + own, k + column * 8);
        }
      }
    };
    if (args.aligned) fetch(0);
    for (int64_t k = 0; k < args.depth; k += kDepth) {
      float v[8];
      if (args.aligned) {
#pragma unroll
        for (int pass = 0; pass < kPasses; ++pass) {
          next_w[pass].decode(table, v);
          tiles[0][pass * kLinesPerPass + line][column] = next_x[pass];
          tiles[1][pass * kLinesPerPass + line][column] = pack_vector<T>(v);
        }
        fetch(k + kDepth);
      } else {
#pragma unroll 1
        for (int own = line; own < kWmmaRows; own += kLinesPerPass) {
          load_weights(args, false, table, corner.feature + own, k + column * 8, v);
          tiles[0][own][column] = load_x_vector<T>(args, false, corner.row + own, k + column * 8);
          tiles[1][own][column] = pack_vector<T>(v);
        }
      }
      __syncthreads();
      // A warp's two sums are 32 rows apart, so that few rows are spread over the warps.
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        if (corner.row + row + 32 * j >= args.rows) break;
#pragma unroll
        for (int i = 0; i < kDepth / 8; i += 2) {
          wmma::fragment<wmma::matrix_a, 16, 16, 16, T, wmma::row_major> x;
          wmma::fragment<wmma::matrix_b, 16, 16, 16, T, wmma::col_major> w;
          wmma::load_matrix_sync(x, reinterpret_cast<const T*>(&tiles[0][row + 32 * j][i]), kPitch);
          wmma::load_matrix_sync(w, reinterpret_cast<const T*>(&tiles[1][feature][i]), kPitch);
          wmma::mma_sync(sums[j], x, w, sums[j]);
        }
      }
      __syncthreads();
    }

    static_assert(sizeof tiles >= sizeof(float) * kWmmaRows * kWmmaFeatures);
    auto* y = reinterpret_cast<float*>(tiles);
#pragma unroll
    for (int j = 0; j < 2; ++j) {
      wmma::store_matrix_sync(y + (row + 32 * j) * kWmmaFeatures + feature, sums[j], kWmmaFeatures,
                              wmma::mem_row_major);
    }
    __syncthreads();
#pragma unroll 1
    for (int i = threadIdx.x; i < kWmmaRows * kWmmaFeatures; i += kWmmaThreads) {
      store_y<T>(args, corner.row + i / kWmmaFeatures, corner.feature + i % kWmmaFeatures, y[i]);
    }
  }
#endif
}

}  // namespace pkg::detail::cuda
