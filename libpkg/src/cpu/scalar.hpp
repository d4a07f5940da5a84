// The reference: the format's definition in plain C++. It also finishes the vector paths' tails.
#pragma once

#include <cstdint>

#include "format/problem.hpp"

namespace pkg::detail::cpu::scalar {

// Values [begin, end). `begin` starts a block, and `end` ends one or ends the data.
void quantize(const QuantizeProblem& problem, int64_t begin, int64_t end);

// Values [begin, end), any range.
void dequantize(const DequantizeProblem& problem, int64_t begin, int64_t end);

// Output features [begin, end) of every row.
void linear(const LinearProblem& problem, int64_t begin, int64_t end);

// Conversions of `count` values from index `first` of an array of `dtype`.
void load(const void* from, pkg_dtype dtype, int64_t first, int64_t count, float* to);
void store(const float* from, int64_t count, void* to, pkg_dtype dtype, int64_t first);

}  // namespace pkg::detail::cpu::scalar
