// Quantise and dequantise.
#pragma once

#include <cstring>

#include "cpu/scalar.hpp"
#include "cpu/vector/common.hpp"

namespace pkg::detail::cpu {

// The bits of the largest magnitude. They order as magnitudes do, with NaN above infinity.
template <class V, class T>
PKG_INLINE uint32_t largest_bits(const T* values, int64_t count) {
  auto largest = V::zero();
  for (int64_t i = 0; i < count; i += kStep) {
    PKG_UNROLL
    for (int j = 0; j < kStep; j += V::kLanes) {
      largest = V::max_magnitude(largest, V::load(values + i + j));
    }
  }
  return V::max_bits(largest);
}

template <class V, class T>
void quantize_as(const QuantizeProblem& p, const Search& search, int64_t begin, int64_t end) {
  constexpr uint32_t kSmallestNormal = 0x00800000, kInfinity = 0x7F800000;
  const typename V::Encoder encoder(search);
  const T* values = static_cast<const T*>(p.values);
  const int64_t size = p.block_size;
  uint8_t* codes = p.codes;
  float* scale_out = p.scales + begin / size;

  // Each scale is found a block early, so that the wait for it overlaps with encoding.
  uint32_t next = largest_bits<V>(values + begin, size);
  for (int64_t first = begin; first < end; first += size) {
    const uint32_t bits = next;
    if (first + size < end) next = largest_bits<V>(values + first + size, size);
    float scale;
    std::memcpy(&scale, &bits, sizeof scale);
    *scale_out++ = scale;
    if (bits >= kSmallestNormal && bits < kInfinity) {
      const auto reciprocal = V::broadcast(1.0f / scale);
      for (int64_t i = first; i < first + size; i += kStep) {
        for (size_t line = 0; line < kStep * sizeof(T); line += 64) {
          V::prefetch(ahead(values + i, size * sizeof(T) + 2048 + line));
        }
        typename V::Floats scaled[kStep / V::kLanes];
        PKG_UNROLL
        for (int j = 0; j < kStep / V::kLanes; ++j) {
          scaled[j] = V::mul(V::load(values + i + j * V::kLanes), reciprocal);
        }
        encoder.encode(scaled, codes + (i >> 1));
      }
    } else if (bits == 0) {
      std::memset(codes + first / 2, search.zero_code * 0x11, size / 2);
    } else {  // The only blocks in which a scaled value can be NaN.
      scalar::quantize(p, first, first + size);
    }
  }
}

template <class V>
void quantize(const QuantizeProblem& p, const Search& search, int64_t begin, int64_t end) {
  if (p.dtype == PKG_FLOAT32) return quantize_as<V, float>(p, search, begin, end);
  if (p.dtype == PKG_FLOAT16) return quantize_as<V, Float16>(p, search, begin, end);
  return quantize_as<V, BFloat16>(p, search, begin, end);
}

template <class V, bool kStream, class T>
PKG_INLINE void decode_step(const typename V::Decoder& decoder, const uint8_t* codes, float scale,
                            T* to) {
  typename V::Floats entries[kStep / V::kLanes];
  decoder.decode(codes, entries);
  const auto factor = V::broadcast(scale);
  PKG_UNROLL
  for (int j = 0; j < kStep / V::kLanes; ++j) {
    V::template store<kStream>(to + j * V::kLanes, V::mul(entries[j], factor));
  }
}

template <class V, bool kStream, class T>
void dequantize_as(const DequantizeProblem& p, const Lookup& lookup, int64_t begin, int64_t end) {
  const typename V::Decoder decoder(lookup);
  const int shift = log2_of(p.block_size);
  const uint8_t* codes = p.codes;
  const float* scales = p.scales;
  T* values = static_cast<T*>(p.values);
  for (int64_t i = begin; i < end; i += kStep) {
    decode_step<V, kStream>(decoder, codes + (i >> 1), scales[i >> shift], values + i);
  }
  if constexpr (kStream) V::fence();
}

template <class V, bool kStream>
void dequantize_with(const DequantizeProblem& p, const Lookup& lookup, int64_t begin, int64_t end) {
  if (p.dtype == PKG_FLOAT32) return dequantize_as<V, kStream, float>(p, lookup, begin, end);
  if (p.dtype == PKG_FLOAT16) return dequantize_as<V, kStream, Float16>(p, lookup, begin, end);
  return dequantize_as<V, kStream, BFloat16>(p, lookup, begin, end);
}

template <class V>
void dequantize(const DequantizeProblem& p, const Lookup& lookup, int64_t begin, int64_t end,
                bool stream) {
  if (stream) return dequantize_with<V, V::kCanStream>(p, lookup, begin, end);
  return dequantize_with<V, false>(p, lookup, begin, end);
}

}  // namespace pkg::detail::cpu
