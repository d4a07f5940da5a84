// The format's tables, arranged for the vector kernels.
#pragma once

#include "cpu/kernels.hpp"

namespace pkg::detail::cpu {

Search search_of(pkg_format format);
Lookup lookup_of(pkg_format format);

}  // namespace pkg::detail::cpu
