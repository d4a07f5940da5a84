// Argument checks. Each throws a Failure with PKG_ERROR_INVALID_ARGUMENT that names the argument.
#pragma once

#include <cstdint>

#include "format/problem.hpp"

namespace pkg::detail {

void check_not_null(const char* name, const void* pointer);
void check_size(const char* name, int64_t size);
void check_format(pkg_format format);
void check_block_size(int64_t block_size);
void check_device(int32_t device);

// An empty buffer may be null.
void check(const QuantizeProblem& problem);
void check(const DequantizeProblem& problem);
void check(const LinearShape& shape);
void check(const LinearProblem& problem);

}  // namespace pkg::detail
