// What the suites share: checks, seeded data, and weights made by the scalar reference.
#pragma once

#include <pkg/pkg.h>

#include <cstdint>
#include <vector>

namespace test {

void codec();
void linear();
void arguments();
void wrapper();
void threads();
void fork_and_go_on();

constexpr pkg_dtype kDtypes[] = {PKG_FLOAT32, PKG_FLOAT16, PKG_BFLOAT16};
constexpr pkg_format kFormats[] = {PKG_NF4, PKG_FP4};

// Names the case that this thread's next failure belongs to. Takes printf's arguments.
void describe(const char* format, ...);
[[noreturn]] void fail(const char* condition, const char* file, int line);

#define EXPECT(condition) ((condition) ? void() : test::fail(#condition, __FILE__, __LINE__))

// Folds bytes into the digest that main prints, by which runs are compared.
void record(const std::vector<uint8_t>& bytes);

// Uniform in [-1, 1), and alike on every platform.
std::vector<float> random_floats(int64_t count, uint32_t seed);

// Exactly sized, so that a sanitizer sees any access past the end.
using Bytes = std::vector<uint8_t>;
Bytes narrow(const std::vector<float>& values, pkg_dtype dtype);
std::vector<float> widen(const Bytes& bytes, pkg_dtype dtype);

struct Weights {
  int64_t count;
  pkg_format format;
  int64_t block_size;
  Bytes codes;
  std::vector<float> scales;
};

Weights reference_quantize(const Bytes& values, pkg_dtype dtype, pkg_format format, int64_t block);
Bytes reference_dequantize(const Weights& w, pkg_dtype dtype);

// The same through the library under test. Each expects success.
Weights quantize(const Bytes& values, pkg_dtype dtype, pkg_format format, int64_t block);
Bytes dequantize(const Weights& w, pkg_dtype dtype);
Bytes multiply(const Bytes& x, const Weights& w, const Bytes& bias, pkg_dtype dtype, int64_t rows,
               int64_t out_features, int64_t in_features);

bool same_bits(const Weights& a, const Weights& b);

}  // namespace test
