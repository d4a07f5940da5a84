// The CPU backend. Each function throws Failure or std::bad_alloc.
#pragma once

#include <cstdint>

#include "format/problem.hpp"

namespace pkg::detail::cpu {

const char* path_name();
int32_t thread_count();

void quantize(const QuantizeProblem& problem);
void dequantize(const DequantizeProblem& problem);
void linear(const LinearProblem& problem);

}  // namespace pkg::detail::cpu
