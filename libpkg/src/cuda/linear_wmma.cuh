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
    constexpr int kDepth = 64;
    constexpr int kPitch = kDepth + 8;
    constexpr int kPasses = kWmmaRows * kDepth / 8 / kWmmaThreads;
    static_assert(kWmmaRows == kWmmaFeatures);
    __shared__ float table[16];
    __shared__ __align__(32) uint4 tiles[2][kWmmaRows][kPitch / 8];
    share_table(args.weights.format, table);
    const Corner corner = corner_of_block<kWmmaRows>(args, kWmmaFeatures);
    const int column = threadIdx.x % 8;
    const int row = threadIdx.x / 128 * 32;
    const int feature = threadIdx.x / 32 % 4 * 16;

    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums[2];
    for (auto& sum : sums) wmma::fill_fragment(sum, 0.0f);
    for (int64_t k = 0; k < args.depth; k += kDepth) {
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) {
        const int line = (pass * kWmmaThreads + threadIdx.x) / 8;
        float w[8];
        tiles[0][line][column] =
            load_x_vector<T>(args, args.aligned, corner.row + line, k + column * 8);
        load_weights(args, args.aligned, table, corner.feature + line, k + column * 8, w);
        tiles[1][line][column] = pack_vector<T>(w);
      }
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kDepth / 8; i += 2) {
        wmma::fragment<wmma::matrix_a, 16, 16, 16, T, wmma::row_major> x;
        wmma::fragment<wmma::matrix_b, 16, 16, 16, T, wmma::col_major> w;
        wmma::load_matrix_sync(w, reinterpret_cast<const T*>(&tiles[1][feature][i]), kPitch);
#pragma unroll
        for (int j = 0; j < 2; ++j) {
          wmma::load_matrix_sync(x, reinterpret_cast<const T*>(&tiles[0][row + 16 * j][i]), kPitch);
          wmma::mma_sync(sums[j], x, w, sums[j]);
        }
      }
      __syncthreads();
    }

    static_assert(sizeof tiles >= sizeof(float) * kWmmaRows * kWmmaFeatures);
    auto* y = reinterpret_cast<float*>(tiles);
#pragma unroll
    for (int j = 0; j < 2; ++j) {
      wmma::store_matrix_sync(y + (row + 16 * j) * kWmmaFeatures + feature, sums[j], kWmmaFeatures,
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
