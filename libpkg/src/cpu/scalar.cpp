#include "cpu/scalar.hpp"

#include <cstring>

#include "format/sizes.hpp"
#include "format/tables.hpp"

namespace pkg::detail::cpu::scalar {
namespace {

constexpr uint32_t kMagnitude = 0x7FFFFFFF;
constexpr uint32_t kInfinity = 0x7F800000;
constexpr int64_t kChunk = 256;  // values converted at a time

uint32_t bits_of(float value) {
  uint32_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

float float_of(uint32_t bits) {
  float value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

float from_float16(uint32_t half) {
  const uint32_t sign = (half & 0x8000) << 16;
  const uint32_t rest = half & 0x7FFF;
  if (rest >= 0x7C00) return float_of(sign | kInfinity | rest << 13);
  if (rest >= 0x0400) return float_of(sign | ((rest << 13) + ((127 - 15) << 23)));
  return float_of(sign | bits_of(static_cast<float>(rest) * 0x1p-24f));
}

uint32_t shift_to_nearest_even(uint32_t bits, int shift) {
  return (bits + (1u << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

uint32_t to_float16(float value) {
  const uint32_t sign = bits_of(value) >> 16 & 0x8000;
  const uint32_t rest = bits_of(value) & kMagnitude;
  if (rest > kInfinity) return sign | 0x7E00 | (rest >> 13 & 0x3FF);
  if (rest >= bits_of(65520.0f)) return sign | 0x7C00;
  if (rest >= bits_of(0x1p-14f)) return sign | shift_to_nearest_even(rest - ((127 - 15) << 23), 13);
  // Floats near 0.5 are 2^-24 apart, as float16's subnormals are, so the addition rounds for us.
  return sign | (bits_of(float_of(rest) + 0.5f) - bits_of(0.5f));
}

uint32_t to_bfloat16(float value) {
  const uint32_t bits = bits_of(value);
  return (bits & kMagnitude) > kInfinity ? bits >> 16 | 0x40 : shift_to_nearest_even(bits, 16);
}

int nf4_code(float v) {
  if (v != v) return kNf4.zero_code;
  int code = 0;
  for (int i = 0; i < 15; ++i) code += v > nf4_threshold(i);
  return code;
}

int fp4_code(float v) {
  const float magnitude = float_of(bits_of(v) & kMagnitude);
  int rank = 0;
  for (int i = 0; i < 7; ++i) rank += magnitude > fp4_threshold(i);
  return kFp4CodeOfRank[rank] | (v < 0 ? 8 : 0);
}

float scale_of(const float* values, int64_t count) {
  // Magnitudes order as their bits do, with infinity and then NaN on top.
  uint32_t largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t magnitude = bits_of(values[i]) & kMagnitude;
    if (magnitude > largest) largest = magnitude;
  }
  return float_of(largest >= kInfinity ? kNanScaleBits : largest);
}

void decode(const uint8_t* codes, const float* scales, pkg_format format, int64_t block_size,
            int64_t first, int64_t count, float* to) {
  const float* table = table_of(format).values;
  const int shift = log2_of(block_size);
  for (int64_t i = first; i < first + count; ++i) {
    const int pair = codes[i >> 1];
    *to++ = table[i & 1 ? pair & 15 : pair >> 4] * scales[i >> shift];
  }
}

// Several sums at once are both faster and more accurate than one.
float dot(const float* a, const float* b, int64_t count) {
  float sums[8] = {};
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    for (int j = 0; j < 8; ++j) sums[j] += a[i + j] * b[i + j];
  }
  float total = 0;
  for (; i < count; ++i) total += a[i] * b[i];
  for (float sum : sums) total += sum;
  return total;
}

}  // namespace

void load(const void* from, pkg_dtype dtype, int64_t first, int64_t count, float* to) {
  if (dtype == PKG_FLOAT32) {
    std::memcpy(to, static_cast<const float*>(from) + first, count * sizeof(float));
    return;
  }
  const uint16_t* halves = static_cast<const uint16_t*>(from) + first;
  for (int64_t i = 0; i < count; ++i) {
    to[i] = dtype == PKG_FLOAT16 ? from_float16(halves[i]) : float_of(uint32_t{halves[i]} << 16);
  }
}

void store(const float* from, int64_t count, void* to, pkg_dtype dtype, int64_t first) {
  if (dtype == PKG_FLOAT32) {
    std::memcpy(static_cast<float*>(to) + first, from, count * sizeof(float));
    return;
  }
  uint16_t* halves = static_cast<uint16_t*>(to) + first;
  for (int64_t i = 0; i < count; ++i) {
    halves[i] =
        static_cast<uint16_t>(dtype == PKG_FLOAT16 ? to_float16(from[i]) : to_bfloat16(from[i]));
  }
}

void quantize(const QuantizeProblem& p, int64_t begin, int64_t end) {
  float block[kMaxBlockSize + 1];
  for (int64_t first = begin; first < end; first += p.block_size) {
    const int64_t count = smaller(p.block_size, end - first);
    load(p.values, p.dtype, first, count, block);
    block[count] = 0;  // pads an odd length with the zero code
    const float scale = scale_of(block, count);
    const float reciprocal = 1.0f / scale;
    const auto code = [&](int64_t i) {
      const float v = block[i] * reciprocal;
      return p.format == PKG_NF4 ? nf4_code(v) : fp4_code(v);
    };
    p.scales[first / p.block_size] = scale;
    for (int64_t i = 0; i < count; i += 2) {
      p.codes[(first + i) / 2] = static_cast<uint8_t>(code(i) << 4 | code(i + 1));
    }
  }
}

void dequantize(const DequantizeProblem& p, int64_t begin, int64_t end) {
  float values[kChunk];
  for (int64_t first = begin; first < end; first += kChunk) {
    const int64_t count = smaller(kChunk, end - first);
    decode(p.codes, p.scales, p.format, p.block_size, first, count, values);
    store(values, count, p.values, p.dtype, first);
  }
}

void linear(const LinearProblem& p, int64_t begin, int64_t end) {
  constexpr int64_t kRows = 64;  // rows that share one decoding of the weights
  const LinearShape& s = p.shape;
  float w[kChunk], x[kChunk];
  for (int64_t first_row = 0; first_row < s.rows; first_row += kRows) {
    const int64_t rows = smaller(kRows, s.rows - first_row);
    for (int64_t n = begin; n < end; ++n) {
      float sums[kRows] = {};
      for (int64_t k = 0; k < s.in_features; k += kChunk) {
        const int64_t count = smaller(kChunk, s.in_features - k);
        decode(p.codes, p.scales, p.format, s.block_size, n * s.in_features + k, count, w);
        for (int64_t r = 0; r < rows; ++r) {
          load(p.x, s.dtype, (first_row + r) * s.in_features + k, count, x);
          sums[r] += dot(x, w, count);
        }
      }
      float bias = 0;
      if (p.bias) load(p.bias, s.dtype, n, 1, &bias);
      for (int64_t r = 0; r < rows; ++r) {
        const float y = sums[r] + bias;
        store(&y, 1, p.y, s.dtype, (first_row + r) * s.out_features + n);
      }
    }
  }
}

}  // namespace pkg::detail::cpu::scalar
