// Results must not depend on the caller's rounding, flush-to-zero or trap settings.
#pragma once

#include <cfenv>
#include <cstdint>

#include "cpu/arch.hpp"

#if PKG_X86_64
#include <xmmintrin.h>
#endif

namespace pkg::detail::cpu {

// Gives this thread IEEE 754's defaults while it lives.
class DefaultFloatMode {
 public:
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

#if PKG_X86_64
  DefaultFloatMode() : saved_(_mm_getcsr()) { _mm_setcsr(0x1F80); }
  ~DefaultFloatMode() { _mm_setcsr(saved_); }

 private:
  unsigned saved_;
#elif PKG_AARCH64 && defined(__GNUC__)
  // The C library's default environment leaves flush-to-zero as it finds it.
  DefaultFloatMode() {
    __asm__ volatile("mrs %0, fpcr" : "=r"(saved_));
    set(0);
  }
  ~DefaultFloatMode() { set(saved_); }

 private:
  static void set(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
  uint64_t saved_;
#else
  DefaultFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
#endif
};

}  // namespace pkg::detail::cpu
