// What a vector path offers. Kernels run on one thread and never throw.
#pragma once

#include <cstdint>

#include "format/problem.hpp"

namespace pkg::detail::cpu {

// Kernels handle this many values at a time. It divides every block size.
constexpr int64_t kStep = 32;

// Up to this many rows are multiplied straight from the codes.
constexpr int kMaxDotRows = 4;

// The blocked product decodes this many output features by this many input features at a time.
constexpr int kPanelFeatures = 12;
constexpr int64_t kPanelDepth = 256;

// Either format as a sorted search: a value's rank is the number of thresholds that it exceeds.
struct Search {
  float thresholds[15];
  uint8_t code_of_rank[16];
  uint8_t zero_code;
};

// A table as floats, and as the four planes of their bytes, for CPUs that can only look up bytes.
struct Lookup {
  float values[16];
  uint8_t planes[4][16];
};

// Sums for some rows of x and some output features: sums[feature * stride + row].
struct Product {
  const uint8_t* codes;
  const float* scales;
  const Lookup* lookup;
  int block_shift;
  int64_t out_features;
  int64_t in_features;
  int64_t first_feature;
  int64_t features;
  const float* x;
  int64_t rows;
  float* sums;
  int64_t stride;
};

struct Kernels {
  int64_t lanes;

  // Whole blocks only.
  void (*quantize)(const QuantizeProblem&, const Search&, int64_t begin, int64_t end);

  // Whole steps only. With `stream`, which needs 16-byte alignment, stores bypass the caches.
  void (*dequantize)(const DequantizeProblem&, const Lookup&, int64_t begin, int64_t end,
                     bool stream);

  // in_features is a multiple of kStep. `arrange` turns each row of x into what `dot` reads, and
  // `dot` takes at most kMaxDotRows rows.
  void (*arrange)(float* x, int64_t rows, int64_t in_features, int block_shift);
  void (*dot)(const Product&);

  // Any in_features. rows is a multiple of `lanes`, and sums has room for whole panels. x is packed
  // as [depth block][strip][depth][row], where a strip has 2 * lanes rows (the last maybe half).
  void (*gemm)(const Product&);
};

extern const Kernels kAvx2;
extern const Kernels kAvx512;
extern const Kernels kNeon;

}  // namespace pkg::detail::cpu
