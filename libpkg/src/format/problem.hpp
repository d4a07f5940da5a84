// The three operations, as the API layer hands them to a backend: checked, and never empty.
#pragma once

#include <pkg/pkg.h>

#include <cstdint>

namespace pkg::detail {

struct QuantizeProblem {
  const void* values;
  pkg_dtype dtype;
  int64_t count;
  pkg_format format;
  int64_t block_size;
  uint8_t* codes;
  float* scales;
};

struct DequantizeProblem {
  const uint8_t* codes;
  const float* scales;
  int64_t count;
  pkg_format format;
  int64_t block_size;
  void* values;
  pkg_dtype dtype;
};

// rows and out_features are positive. in_features may be 0, which leaves y = bias.
struct LinearShape {
  pkg_dtype dtype;
  int64_t rows;
  int64_t out_features;
  int64_t in_features;
  int64_t block_size;
};

struct LinearProblem {
  LinearShape shape;
  pkg_format format;
  const void* x;
  const uint8_t* codes;
  const float* scales;
  const void* bias;  // or null
  void* y;
  void* workspace;  // or null
  int64_t workspace_bytes;
};

}  // namespace pkg::detail
