// Quantisation. A warp holds the thresholds, one per lane, so a code costs two shuffles.
#pragma once

#include <limits>
#include <type_traits>

#include "cuda/elements.cuh"

namespace pkg::detail::cuda {

constexpr int kQuantizeThreads = 128;

// A scaled value v falls in bucket round(15 v) + 15. Thresholds lie more than 1/15 apart, so one
// comparison with the bucket's own threshold settles the code exactly.
constexpr int kBucketsPerUnit = 15;

struct Encoder {
  float thresholds[32];  // the largest float where a bucket has none
  uint32_t codes[32];    // at the bucket's low end; above its threshold, the next bucket's holds
};

constexpr Encoder make_encoder(pkg_format format) {
  Encoder encoder{};
  const int count = format == PKG_NF4 ? 15 : 7;
  int rank = 0;
  for (int bucket = 0; bucket < 32; ++bucket) {
    encoder.codes[bucket] = format == PKG_NF4 ? static_cast<uint32_t>(rank) : kFp4CodeOfRank[rank];
    encoder.thresholds[bucket] = std::numeric_limits<float>::max();
    if (rank == count) continue;
    const float next = format == PKG_NF4 ? nf4_threshold(rank) : fp4_threshold(rank);
    if ((static_cast<double>(next) + 1) * kBucketsPerUnit < bucket + 0.5) {
      encoder.thresholds[bucket] = next;
      ++rank;
    }
  }
  return encoder;
}

constexpr Encoder kNf4Encoder = make_encoder(PKG_NF4);
constexpr Encoder kFp4Encoder = make_encoder(PKG_FP4);
static __device__ const Encoder kEncoders[2] = {kNf4Encoder, kFp4Encoder};

// Returns the packed codes of v[i] * reciprocal. `threshold` and `code` are this lane's entries.
template <int kCount, bool kSignBit>
__device__ __forceinline__ uint32_t encode(const float* v, float reciprocal, float threshold,
                                           uint32_t code) {
  // Adding this leaves the rounded sum in the low bits, which are all that a shuffle reads.
  constexpr float kRounder = (3 << 22) + kBucketsPerUnit;
  uint32_t word = 0;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const float scaled = __fmul_rn(v[i], reciprocal);
    const float key = kSignBit ? fabsf(scaled) : scaled;
    int bucket = __float_as_int(__fmaf_rn(key, kBucketsPerUnit, kRounder));
    bucket += key > __shfl_sync(kAllLanes, threshold, bucket);
    word += __shfl_sync(kAllLanes, code, bucket) << nibble_shift(i);
    if (kSignBit && scaled < 0) word += 8u << nibble_shift(i);
  }
  return word;
}

// Magnitudes are compared as integers, which puts infinity and NaN above every number.
template <int kCount>
__device__ __forceinline__ uint32_t largest_magnitude(const float* v) {
  uint32_t largest = 0;
#pragma unroll
  for (int i = 0; i < kCount; ++i) largest = max(largest, __float_as_uint(v[i]) << 1);
  return largest >> 1;
}

template <class T>
__global__ void __launch_bounds__(kQuantizeThreads) quantize_tile(const QuantizeArgs args) {
  constexpr int kCount = kPerVector<T>;
  constexpr int kStride = kQuantizeThreads * kCount;
  constexpr int kPasses = kValuesPerTile / kStride;
  constexpr int kPerWarp = 32 * kCount;
  using Codes = std::conditional_t<kCount == 8, uint32_t, uint16_t>;
  static_assert(kValuesPerTile % kMaxBlockSize == 0);

  const int64_t start = int64_t{blockIdx.x} * kValuesPerTile;
  const int count = static_cast<int>(min(args.count - start, int64_t{kValuesPerTile}));
  const bool whole = args.aligned && count == kValuesPerTile;
  const T* values = static_cast<const T*>(args.values) + start;
  uint8_t* codes = args.codes + start / 2;
  float* scales = args.scales + (start >> args.block_shift);
  const int block_size = 1 << args.block_shift;
  const int own = threadIdx.x * kCount;

  uint4 vectors[kPasses];
  if (whole) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      vectors[pass] = __ldg(reinterpret_cast<const uint4*>(values + pass * kStride + own));
    }
  } else {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      vectors[pass] = gather_vector<T>(values, pass * kStride + own, count);
    }
  }
  const float threshold = kEncoders[args.format].thresholds[threadIdx.x % 32];
  const uint32_t code = kEncoders[args.format].codes[threadIdx.x % 32];

  float v[kPasses][kCount];
  uint32_t largest[kPasses];
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    unpack_vector<T>(vectors[pass], v[pass]);
    largest[pass] = largest_magnitude<kCount>(v[pass]);
  }
#pragma unroll 1
  for (int distance = min(block_size, kPerWarp) / kCount / 2; distance > 0; distance /= 2) {
#pragma unroll
    for (uint32_t& bits : largest) bits = max(bits, __shfl_xor_sync(kAllLanes, bits, distance));
  }
  if (block_size > kPerWarp) {
    __shared__ uint32_t of_warp[kValuesPerTile / kPerWarp];
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      if (threadIdx.x % 32 == 0) of_warp[(pass * kStride + own) / kPerWarp] = largest[pass];
    }
    __syncthreads();
    uint32_t bits = of_warp[threadIdx.x % (kValuesPerTile / kPerWarp)];
#pragma unroll 1
    for (int distance = block_size / kPerWarp / 2; distance > 0; distance /= 2) {
      bits = max(bits, __shfl_xor_sync(kAllLanes, bits, distance));
    }
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      largest[pass] = __shfl_sync(kAllLanes, bits, (pass * kStride + own) / kPerWarp);
    }
  }

#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    const int index = pass * kStride + own;
    const bool finite = largest[pass] < 0x7F800000u;
    const float scale = __uint_as_float(finite ? largest[pass] : kNanScaleBits);
    float reciprocal = __frcp_rn(scale);
    if (!isfinite(reciprocal)) {
      // Products would be NaN, which gets the code of 0, or infinite, which gets that of -1 or 1.
#pragma unroll
      for (float& value : v[pass]) value = finite && value != 0 ? copysignf(1, value) : 0;
      reciprocal = 1;
    }
    const uint32_t word = args.format == PKG_NF4
                              ? encode<kCount, false>(v[pass], reciprocal, threshold, code)
                              : encode<kCount, true>(v[pass], reciprocal, threshold, code);
    if ((index & (block_size - 1)) == 0 && index < count) scales[index >> args.block_shift] = scale;
    if (whole) {
      *reinterpret_cast<Codes*>(codes + index / 2) = static_cast<Codes>(word);
    } else {
#pragma unroll
      for (int i = 0; i < kCount; i += 2) {
        if (index + i < count) codes[(index + i) / 2] = static_cast<uint8_t>(word >> (4 * i));
      }
    }
  }
}

}  // namespace pkg::detail::cuda
