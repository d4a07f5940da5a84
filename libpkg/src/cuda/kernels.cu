// Every kernel instantiation. One translation unit, as parsing CUDA's headers is much of the cost.
#include <algorithm>

#include "cuda/dequantize.cuh"
#include "cuda/kernels.hpp"
#include "cuda/linear_mma.cuh"
#include "cuda/linear_simt.cuh"
#include "cuda/linear_wgmma.cuh"
#include "cuda/linear_wmma.cuh"
#include "cuda/quantize.cuh"

namespace pkg::detail::cuda {
namespace {

template <class Layout>
LinearKernel fit_mma(pkg_dtype dtype, int features, int shared_bytes) {
  const Layout layout(features);
  const int stages = std::min((shared_bytes - kPipelineOffset) / layout.stage_bytes, kMaxStages);
  const int sums_bytes = Layout::kSlices * Layout::kRows * layout.sums_pitch * 4;
  const int bytes = kPipelineOffset + std::max(stages * layout.stage_bytes, sums_bytes);
  return {{dtype == PKG_FLOAT16 ? linear_mma<Half, Layout> : linear_mma<Bfloat, Layout>,
           layout.consumers + Layout::kProducers, bytes},
          Layout::kRows,
          features,
          bytes <= shared_bytes ? stages : 0};
}

template <int kRows>
LinearKernel describe_wgmma(pkg_dtype dtype) {
  using Layout = WgmmaLayout<kRows>;
  return {{dtype == PKG_FLOAT16 ? linear_wgmma<Half, kRows> : linear_wgmma<Bfloat, kRows>,
           Layout::kThreads, Layout::kSharedBytes},
          kRows,
          Layout::kFeatures};
}

}  // namespace

Kernel<QuantizeArgs> quantize_kernel(pkg_dtype dtype) {
  if (dtype == PKG_FLOAT32) return {quantize_tile<float>, kQuantizeThreads, 0};
  if (dtype == PKG_FLOAT16) return {quantize_tile<Half>, kQuantizeThreads, 0};
  return {quantize_tile<Bfloat>, kQuantizeThreads, 0};
}

Kernel<DequantizeArgs> dequantize_kernel(pkg_dtype dtype) {
  if (dtype == PKG_FLOAT32) return {dequantize_tile<float>, kDequantizeThreads, 0};
  if (dtype == PKG_FLOAT16) return {dequantize_tile<Half>, kDequantizeThreads, 0};
  return {dequantize_tile<Bfloat>, kDequantizeThreads, 0};
}

LinearKernel vector_kernel(int64_t rows, bool aligned) {
  if (!aligned) return {{linear_vector<2, 2, false>, kVectorThreads, 0}, 2, 2};
  if (rows == 1) return {{linear_vector<1, 8, true>, kVectorThreads, 0}, 1, 8};
  return {{linear_vector<4, 4, true>, kVectorThreads, 0}, 4, 4};
}

LinearKernel tiled_kernel() { return {{linear_tiled, kTiledThreads, 0}, kTiledEdge, kTiledEdge}; }

LinearKernel wmma_kernel(pkg_dtype dtype) {
  if (dtype == PKG_FLOAT16) return {{linear_wmma<Half>, kWmmaThreads, 0}, kWmmaRows, kWmmaFeatures};
  return {{linear_wmma<Bfloat>, kWmmaThreads, 0}, kWmmaRows, kWmmaFeatures};
}

LinearKernel mma_kernel(pkg_dtype dtype, int64_t rows, int features, int shared_bytes) {
  if (rows <= 8) return fit_mma<MmaLayout<8, 512, 128>>(dtype, features, shared_bytes);
  if (rows <= 16) return fit_mma<MmaLayout<16, 512, 128>>(dtype, features, shared_bytes);
  if (features <= 64) {
    // Deeper stages give a narrow block as many warps as a wide one has.
    const LinearKernel deep = fit_mma<MmaLayout<32, 512, 64>>(dtype, features, shared_bytes);
    if (deep.stages >= 2) return deep;
  }
  return fit_mma<MmaLayout<32, 256, 128>>(dtype, features, shared_bytes);
}

LinearKernel wgmma_kernel(pkg_dtype dtype, int64_t rows) {
  if (rows <= 64) return describe_wgmma<64>(dtype);
  if (rows <= 128) return describe_wgmma<128>(dtype);
  return describe_wgmma<256>(dtype);
}

}  // namespace pkg::detail::cuda
