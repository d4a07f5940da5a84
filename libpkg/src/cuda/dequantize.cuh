// Dequantisation. Every store is 16 bytes wide, and a warp's stores are contiguous.
#pragma once

#include <type_traits>

#include "cuda/elements.cuh"

namespace pkg::detail::cuda {

constexpr int kDequantizeThreads = 128;

// For the last tile, unaligned arrays, and scales that are not finite.
template <class T>
__device__ __forceinline__ void dequantize_slowly(const DequantizeArgs& args, int64_t start) {
  const Weights& weights = args.weights;
  const int64_t end = min(args.count, start + kValuesPerTile);
#pragma unroll 1
  for (int64_t i = start + threadIdx.x; i < end; i += kDequantizeThreads) {
    const int64_t index = args.first + i;
    const float value = __fmul_rn(kTables[weights.format].values[code_at(weights.codes, index)],
                                  weights.scales[index >> weights.block_shift]);
    if (isnan(value)) {
      // The GPU's own NaN has other bits than the CPU's.
      static_cast<typename Element<T>::Bits*>(args.values)[i] = Element<T>::kNan;
    } else {
      store_element<T>(args.values, i, value);
    }
  }
}

template <class T>
__global__ void __launch_bounds__(kDequantizeThreads) dequantize_tile(const DequantizeArgs args) {
  constexpr int kCount = kPerVector<T>;
  constexpr int kStride = kDequantizeThreads * kCount;
  constexpr int kPasses = kValuesPerTile / kStride;
  using Codes = std::conditional_t<kCount == 8, uint32_t, uint16_t>;

  const Weights& weights = args.weights;
  const int64_t start = int64_t{blockIdx.x} * kValuesPerTile;
  if (!args.aligned || args.count - start < kValuesPerTile) {
    return dequantize_slowly<T>(args, start);
  }

  const int64_t own = start + threadIdx.x * kCount;
  uint32_t words[kPasses];
  float scales[kPasses];
  bool finite = true;
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    const int64_t index = args.first + own + pass * kStride;
    words[pass] = __ldg(reinterpret_cast<const Codes*>(weights.codes + (index >> 1)));
    scales[pass] = __ldg(weights.scales + (index >> weights.block_shift));
    finite &= isfinite(scales[pass]);
  }
  // A shuffle reads five bits of its index. With the table held twice, the fifth does not matter.
  const float entry = kTables[weights.format].values[threadIdx.x % 16];
  if (!__syncthreads_and(finite)) return dequantize_slowly<T>(args, start);

#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    float v[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      v[i] = __fmul_rn(__shfl_sync(kAllLanes, entry, words[pass] >> nibble_shift(i)), scales[pass]);
    }
    *reinterpret_cast<uint4*>(static_cast<T*>(args.values) + own + pass * kStride) =
        pack_vector<T>(v);
  }
}

}  // namespace pkg::detail::cuda
