// The kernels are templates over V, one instruction set's operations.
//
// These files are compiled with flags that the CPU may lack. An inline function that baseline code
// also uses must not appear here, because the linker keeps one copy of it, and maybe this one. So
// every V is in an unnamed namespace, helpers are static, and the standard library stays out.
#pragma once

#include <cstdint>

#include "cpu/kernels.hpp"
#include "format/sizes.hpp"

#if defined(_MSC_VER) && !defined(__clang__)
#define PKG_INLINE __forceinline
#define PKG_UNROLL
#define PKG_UNROLL_BY_4
#else
#define PKG_INLINE inline __attribute__((always_inline))
// Arrays of vectors stay in registers only if every loop over them is unrolled, and early.
#define PKG_UNROLL _Pragma("GCC unroll 64")
#define PKG_UNROLL_BY_4 _Pragma("GCC unroll 4")
#endif

namespace pkg::detail::cpu {

enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};

// Whether every row is made of pairs of steps that share a scale.
static constexpr bool pairs_of_steps(int64_t in_features, int block_shift) {
  return in_features % (2 * kStep) == 0 && (int64_t{1} << block_shift) > kStep;
}

// An address for a prefetch, which unlike a pointer may lie past the end of its array.
static PKG_INLINE const char* ahead(const void* pointer, int64_t bytes) {
  return reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(pointer) + bytes);
}

}  // namespace pkg::detail::cpu
