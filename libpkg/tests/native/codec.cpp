// Quantise and dequantise against the scalar reference, bit for bit.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "format/tables.hpp"
#include "harness.hpp"

namespace test {
namespace {

using Limits = std::numeric_limits<float>;

void expect_reference(const Bytes& input, pkg_dtype dtype, pkg_format format, int64_t block) {
  const Weights w = quantize(input, dtype, format, block);
  EXPECT(same_bits(w, reference_quantize(input, dtype, format, block)));
  const Bytes output = dequantize(w, dtype);
  EXPECT(output == reference_dequantize(w, dtype));
  record(w.codes);
  record(output);
}

void expect_reference(const char* name, const std::vector<float>& values, int block) {
  for (pkg_dtype dtype : kDtypes) {
    for (pkg_format format : kFormats) {
      describe("%s, count %d, block %d, dtype %d, format %d", name, int(values.size()), block,
               dtype, format);
      expect_reference(narrow(values, dtype), dtype, format, block);
    }
  }
}

void known_bytes() {
  describe("known bytes");
  const Bytes input = narrow({-2, 2, 0, 1, -0.5f}, PKG_FLOAT32);
  const Weights nf4 = quantize(input, PKG_FLOAT32, PKG_NF4, 32);
  EXPECT(nf4.codes == Bytes({0x0F, 0x7C, 0x47}) && nf4.scales[0] == 2);
  const Weights fp4 = quantize(input, PKG_FLOAT32, PKG_FP4, 32);
  EXPECT(fp4.codes == Bytes({0xB3, 0x05, 0xF0}));
  EXPECT(dequantize(fp4, PKG_FLOAT32) == input);
}

void ragged_lengths() {
  for (int block = 32; block <= 4096; block *= 2) {
    for (int count : {0, 1, block - 1, block, 2 * block + 33}) {
      expect_reference("ragged", random_floats(count, count), block);
    }
  }
  expect_reference("several threads' worth", random_floats(270001, 1), 64);
}

// Each threshold, its negative and their neighbours, in every lane of a block whose scale is 1.
void ties() {
  std::vector<float> thresholds = {0};
  for (int i = 0; i < 15; ++i) thresholds.push_back(pkg::detail::nf4_threshold(i));
  for (int i = 0; i < 7; ++i) thresholds.push_back(pkg::detail::fp4_threshold(i));
  std::vector<float> values;
  for (float threshold : thresholds) {
    for (float t : {threshold, -threshold}) {
      for (float v : {std::nextafter(t, -2.0f), t, std::nextafter(t, 2.0f)}) {
        values.insert(values.end(), 63, v);
        values.push_back(1);
      }
    }
  }
  expect_reference("ties", values, 64);
}

void special_blocks() {
  std::vector<float> values;
  for (float special : {0.0f, -0.0f, Limits::quiet_NaN(), -Limits::quiet_NaN(), Limits::infinity(),
                        -Limits::infinity(), Limits::max(), Limits::min(), Limits::denorm_min(),
                        Limits::min() / 2, Limits::min() / 5, 65504.0f, 6e-8f}) {
    for (int position = 0; position < 32; ++position) {
      for (float v : random_floats(32, position)) {
        values.push_back(std::isfinite(special) && position % 2 ? v * special : v * 0);
      }
      values[values.size() - 32 + position] = special;
    }
  }
  expect_reference("special", values, 32);
}

void every_16_bit_input() {
  Bytes input(2 << 16);
  for (uint32_t i = 0; i < 1 << 16; ++i) {
    const auto bits = static_cast<uint16_t>(i);
    std::memcpy(&input[2 * i], &bits, 2);
  }
  for (pkg_dtype dtype : {PKG_FLOAT16, PKG_BFLOAT16}) {
    describe("every value of dtype %d", dtype);
    expect_reference(input, dtype, PKG_NF4, 32);
  }
}

// Checkpoints may hold any scale. These hit ties, subnormals and overflow of both 16-bit types.
void foreign_scales() {
  Weights w{0, PKG_NF4, 32, {}, {}};
  for (uint32_t bits = 0; bits < 0x7F800000; bits += 0x3F000) {
    float scale;
    std::memcpy(&scale, &bits, 4);
    w.scales.push_back(bits & 0x2000 ? scale : -scale);
  }
  const uint32_t largest_nan = 0x7FFFFFFF;
  std::memcpy(&w.scales[1], &largest_nan, 4);
  w.scales[2] = 65520.0f;
  w.count = w.scales.size() * 32;
  for (int64_t i = 0; i < w.count / 2; ++i) w.codes.push_back(static_cast<uint8_t>(i * 37));
  for (pkg_dtype dtype : kDtypes) {
    describe("foreign scales, dtype %d", dtype);
    EXPECT(dequantize(w, dtype) == reference_dequantize(w, dtype));
  }
}

// Large results are written around the caches, unless their alignment forbids it.
void large_outputs() {
  for (pkg_dtype dtype : kDtypes) {
    const Weights piece =
        reference_quantize(narrow(random_floats(4096 + 64, 3), dtype), dtype, PKG_NF4, 64);
    const Bytes expected = reference_dequantize(piece, dtype);
    const size_t copies = (size_t{16} << 20) / expected.size() + 1;
    Weights w{0, PKG_NF4, 64, {}, {}};
    for (size_t i = 0; i < copies; ++i, w.count += piece.count) {
      w.codes.insert(w.codes.end(), piece.codes.begin(), piece.codes.end());
      w.scales.insert(w.scales.end(), piece.scales.begin(), piece.scales.end());
    }
    for (int offset : {16, 4}) {
      describe("large output, dtype %d, offset %d", dtype, offset);
      if (offset == 4 && dtype != PKG_FLOAT32) continue;
      Bytes out(offset + copies * expected.size());
      EXPECT(pkg_dequantize(w.codes.data(), w.scales.data(), w.count, PKG_NF4, 64, &out[offset],
                            dtype, PKG_DEVICE_CPU, nullptr) == PKG_OK);
      for (size_t i = 0; i < copies; ++i) {
        EXPECT(std::equal(expected.begin(), expected.end(), &out[offset + i * expected.size()]));
      }
    }
  }
}

}  // namespace

void codec() {
  known_bytes();
  ragged_lengths();
  ties();
  special_blocks();
  every_16_bit_input();
  foreign_scales();
  large_outputs();
}

}  // namespace test
