// Element types and the code tables, as kernels see them.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "cuda/kernels.hpp"
#include "format/tables.hpp"

namespace pkg::detail::cuda {

using Half = __half;
using Bfloat = __nv_bfloat16;

constexpr unsigned kAllLanes = 0xFFFFFFFFu;

// Indexed by pkg_format. In global memory, as constant memory serialises reads that differ by lane.
static __device__ const Table kTables[2] = {kNf4, kFp4};
static_assert(PKG_NF4 == 0 && PKG_FP4 == 1);

// Conversions between float and the 32-bit words that hold one or two elements.
template <class T>
struct Element;

template <>
struct Element<float> {
  using Bits = uint32_t;
  static constexpr int kPerWord = 1;
  static constexpr Bits kNan = kNanScaleBits;
  static __device__ void unpack(uint32_t word, float* v) { v[0] = __uint_as_float(word); }
  static __device__ uint32_t pack(const float* v) { return __float_as_uint(v[0]); }
};

template <>
struct Element<Half> {
  using Bits = uint16_t;
  static constexpr int kPerWord = 2;
  static constexpr Bits kNan = 0x7E00;
  static __device__ void unpack(uint32_t word, float* v) {
    v[0] = __half2float(__ushort_as_half(static_cast<Bits>(word)));
    v[1] = __half2float(__ushort_as_half(static_cast<Bits>(word >> 16)));
  }
  static __device__ uint32_t pack(const float* v) {
    const __half2 pair = __floats2half2_rn(v[0], v[1]);
    uint32_t word;
    memcpy(&word, &pair, sizeof word);
    return word;
  }
};

template <>
struct Element<Bfloat> {
  using Bits = uint16_t;
  static constexpr int kPerWord = 2;
  static constexpr Bits kNan = 0x7FC0;
  static __device__ void unpack(uint32_t word, float* v) {
    v[0] = __uint_as_float(word << 16);
    v[1] = __uint_as_float(word & 0xFFFF0000u);
  }
  static __device__ uint32_t pack(const float* v) {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(v[0], v[1]);
    uint32_t word;
    memcpy(&word, &pair, sizeof word);
    return word;
  }
};

// How many elements make the widest access, 16 bytes.
template <class T>
constexpr int kPerVector = 16 / sizeof(T);

template <class T>
__device__ __forceinline__ void unpack_vector(uint4 vector, float* v) {
  constexpr int kStep = Element<T>::kPerWord;
  Element<T>::unpack(vector.x, v);
  Element<T>::unpack(vector.y, v + kStep);
  Element<T>::unpack(vector.z, v + 2 * kStep);
  Element<T>::unpack(vector.w, v + 3 * kStep);
}

template <class T>
__device__ __forceinline__ uint4 pack_vector(const float* v) {
  constexpr int kStep = Element<T>::kPerWord;
  return {Element<T>::pack(v), Element<T>::pack(v + kStep), Element<T>::pack(v + 2 * kStep),
          Element<T>::pack(v + 3 * kStep)};
}

template <class T>
__device__ __forceinline__ float load_element(const void* array, int64_t index) {
  float v[2];
  Element<T>::unpack(static_cast<const typename Element<T>::Bits*>(array)[index], v);
  return v[0];
}

template <class T>
__device__ __forceinline__ void store_element(void* array, int64_t index, float value) {
  using Bits = typename Element<T>::Bits;
  const float v[2] = {value, value};
  static_cast<Bits*>(array)[index] = static_cast<Bits>(Element<T>::pack(v));
}

// The elements at [index, index + kPerVector) with no demand on alignment, and zeros from `end` on.
template <class T>
__device__ __forceinline__ uint4 gather_vector(const void* array, int64_t index, int64_t end) {
  constexpr int kStep = Element<T>::kPerWord;
  const auto* source = static_cast<const typename Element<T>::Bits*>(array) + index;
  const int valid = static_cast<int>(max(min(end - index, int64_t{8}), int64_t{0}));
  uint32_t words[4] = {};
#pragma unroll
  for (int i = 0; i < kPerVector<T>; ++i) {
    if (i < valid) words[i / kStep] |= uint32_t{source[i]} << (i % kStep * 16);
  }
  return {words[0], words[1], words[2], words[3]};
}

// Where value i's code lies in a little-endian word: the first of a pair is the high nibble.
__device__ constexpr int nibble_shift(int i) { return 4 * (i ^ 1); }

__device__ __forceinline__ int code_at(const uint8_t* codes, int64_t index) {
  return (codes[index >> 1] >> (index & 1 ? 0 : 4)) & 15;
}

}  // namespace pkg::detail::cuda
