// Included ahead of the AVX-512 kernels, to run them on a CPU that has only AVX2.
#pragma once
#pragma GCC system_header

#include <immintrin.h>

#include <cstdint>
#include <cstring>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

// What SIMDe 0.7 lacks.
namespace emulated {

template <class To, class From, class Out, class In, class Convert>
Out map(In in, int lanes, Convert convert) {
  From from[sizeof(In) / sizeof(From)];
  To to[sizeof(Out) / sizeof(To)] = {};
  std::memcpy(from, &in, sizeof in);
  for (int i = 0; i < lanes; ++i) to[i] = static_cast<To>(convert(from[i]));
  Out out;
  std::memcpy(&out, to, sizeof out);
  return out;
}

template <class To, class From, class Out, class In>
Out cast(In in, int lanes) {
  return map<To, From, Out>(in, lanes, [](From lane) { return lane; });
}

template <class Lane, class In, class Combine>
Lane reduce(In in, Combine combine) {
  Lane lanes[16];
  std::memcpy(lanes, &in, sizeof lanes);
  for (int i = 1; i < 16; ++i) lanes[0] = combine(lanes[0], lanes[i]);
  return lanes[0];
}

inline float add(float a, float b) { return a + b; }
inline int32_t max(int32_t a, int32_t b) { return a > b ? a : b; }
inline float from_half(uint16_t half) { return _cvtsh_ss(half); }
inline uint16_t to_half(float value) { return _cvtss_sh(value, _MM_FROUND_TO_NEAREST_INT); }

}  // namespace emulated

#undef _mm512_reduce_add_ps
#undef _mm512_reduce_max_epi32
#undef _mm512_cvtph_ps
#undef _mm512_maskz_cvtps_ph
#undef _mm512_cvtepu8_epi32
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtepi32_epi16
#undef _mm512_cvtepi64_epi8
#define _mm512_reduce_add_ps(v) emulated::reduce<float>(v, emulated::add)
#define _mm512_reduce_max_epi32(v) emulated::reduce<int32_t>(v, emulated::max)
#define _mm512_cvtph_ps(v) emulated::map<float, uint16_t, __m512>(v, 16, emulated::from_half)
#define _mm512_maskz_cvtps_ph(all, v, nearest) \
  emulated::map<uint16_t, float, __m256i>(v, 16, emulated::to_half)
#define _mm512_cvtepu8_epi32(v) emulated::cast<uint32_t, uint8_t, __m512i>(v, 16)
#define _mm512_cvtepu16_epi32(v) emulated::cast<uint32_t, uint16_t, __m512i>(v, 16)
#define _mm512_cvtepi32_epi16(v) emulated::cast<uint16_t, uint32_t, __m256i>(v, 16)
#define _mm512_cvtepi64_epi8(v) emulated::cast<uint8_t, uint64_t, __m128i>(v, 8)
