// The CPU backend. Each function throws Failure or std::bad_alloc.
#pragma once

#include "cpu/path.hpp"
#include "cpu/pool.hpp"
#include "cpu/thread_count.hpp"
#include "format/problem.hpp"

namespace pkg::detail::cpu {

void quantize(const QuantizeProblem& problem);
void dequantize(const DequantizeProblem& problem);
void linear(const LinearProblem& problem);

}  // namespace pkg::detail::cpu
