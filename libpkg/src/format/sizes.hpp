// How much room values, codes and scales take.
#pragma once

#include <pkg/pkg.h>

#include <cstdint>

namespace pkg::detail {

// These are static so that a copy compiled for AVX never stands in for the baseline one.
static constexpr int64_t divide_up(int64_t a, int64_t b) { return a / b + (a % b != 0); }
static constexpr int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }
static constexpr int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static constexpr int64_t size_of(pkg_dtype dtype) { return dtype == PKG_FLOAT32 ? 4 : 2; }

static constexpr int log2_of(int64_t power_of_two) {
  int bits = 0;
  while (power_of_two >>= 1) ++bits;
  return bits;
}

}  // namespace pkg::detail
