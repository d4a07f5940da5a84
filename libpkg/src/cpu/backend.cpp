#include "cpu/backend.hpp"

#include "cpu/scalar.hpp"

namespace pkg::detail::cpu {

const char* path_name() { return "scalar"; }
int32_t thread_count() { return 1; }

void quantize(const QuantizeProblem& p) { scalar::quantize(p, 0, p.count); }
void dequantize(const DequantizeProblem& p) { scalar::dequantize(p, 0, p.count); }
void linear(const LinearProblem& p) { scalar::linear(p, 0, p.shape.out_features); }

}  // namespace pkg::detail::cpu
