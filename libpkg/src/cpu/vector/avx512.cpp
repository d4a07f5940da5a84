// x86-64 with AVX-512F.
#if defined(__GNUC__) && !defined(__clang__)
// GCC's own header initialises the unused operands of these intrinsics with themselves.
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>

#include "cpu/vector/product.hpp"

namespace pkg::detail::cpu {
namespace {

struct Avx512 {
  using Floats = __m512;
  static constexpr int kLanes = 16;
  static constexpr int kRegisters = 32;
  static constexpr bool kCanStream = true;

  static Floats zero() { return _mm512_setzero_ps(); }
  static Floats broadcast(float value) { return _mm512_set1_ps(value); }
  static Floats add(Floats a, Floats b) { return _mm512_add_ps(a, b); }
  static Floats mul(Floats a, Floats b) { return _mm512_mul_ps(a, b); }
  static Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
  static float sum(Floats v) { return _mm512_reduce_add_ps(v); }

  static Floats max_magnitude(Floats largest, Floats v) {
    const __m512i magnitude = _mm512_and_si512(bits(v), _mm512_set1_epi32(0x7FFFFFFF));
    return _mm512_castsi512_ps(_mm512_max_epi32(bits(largest), magnitude));
  }

  static uint32_t max_bits(Floats v) { return _mm512_reduce_max_epi32(bits(v)); }

  static PKG_INLINE void prefetch(const void* p) {
    _mm_prefetch(static_cast<const char*>(p), _MM_HINT_T0);
  }
  static PKG_INLINE void prefetch_far(const void* p) {
    _mm_prefetch(static_cast<const char*>(p), _MM_HINT_T1);
  }
  static void fence() { _mm_sfence(); }

  static Floats load(const float* p) { return _mm512_loadu_ps(p); }
  static Floats load(const Float16* p) { return _mm512_cvtph_ps(load32(p)); }
  static Floats load(const BFloat16* p) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(load32(p)), 16));
  }

  template <bool kStream>
  static void store(float* p, Floats v) {
    if constexpr (kStream) {
      store32<true>(p, _mm512_castsi512_si256(bits(v)));
      store32<true>(p + 8, _mm512_extracti64x4_epi64(bits(v), 1));
    } else {
      _mm512_storeu_ps(p, v);
    }
  }

  template <bool kStream>
  static void store(Float16* p, Floats v) {
    store32<kStream>(p, _mm512_maskz_cvtps_ph(0xFFFF, v, _MM_FROUND_TO_NEAREST_INT));
  }

  template <bool kStream>
  static void store(BFloat16* p, Floats v) {
    // A NaN here is a product, so it is quiet; it only must not be rounded up.
    const __mmask16 is_number = _mm512_cmp_ps_mask(v, v, _CMP_ORD_Q);
    const __m512i odd = _mm512_and_si512(_mm512_srli_epi32(bits(v), 16), _mm512_set1_epi32(1));
    const __m512i bias = _mm512_add_epi32(odd, _mm512_set1_epi32(0x7FFF));
    const __m512i rounded = _mm512_mask_add_epi32(bits(v), is_number, bits(v), bias);
    store32<kStream>(p, _mm512_cvtepi32_epi16(_mm512_srli_epi32(rounded, 16)));
  }

  // The whole table fits one register, and vpermps reads only the low four bits of each index.
  class Decoder {
   public:
    explicit Decoder(const Lookup& lookup) : table_(load(lookup.values)) {}

    PKG_INLINE void decode(const uint8_t* codes, Floats (&out)[2]) const {
      const __m512i bytes =
          _mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(codes)));
      const __m512i shifted = _mm512_srli_epi32(bytes, 4);
      const __m512i first =
          _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      const __m512i second = _mm512_add_epi32(first, _mm512_set1_epi32(8));
      out[0] = _mm512_permutexvar_ps(_mm512_permutex2var_epi32(shifted, first, bytes), table_);
      out[1] = _mm512_permutexvar_ps(_mm512_permutex2var_epi32(shifted, second, bytes), table_);
    }

    PKG_INLINE void decode_shuffled(const uint8_t* codes, int half, Floats (&out)[2]) const {
      __m512i words = _mm512_cvtepu16_epi32(load32(codes));
      if (half) words = _mm512_srli_epi32(words, 8);
      out[0] = _mm512_permutexvar_ps(_mm512_srli_epi32(words, 4), table_);
      out[1] = _mm512_permutexvar_ps(words, table_);
    }

    static constexpr int shuffled_index(int half, int vector, int lane) {
      return 4 * lane + 2 * half + vector;
    }

   private:
    Floats table_;
  };

  // A binary search. Level i moves the rank up by 8 >> i.
  class Encoder {
   public:
    explicit Encoder(const Search& search) {
      for (int level = 0; level < 4; ++level) {
        float next[16] = {};
        const int step = 8 >> level;
        for (int rank = 0; rank < 16; rank += 2 * step) {
          next[rank] = search.thresholds[rank + step - 1];
        }
        thresholds_[level] = level == 0 ? broadcast(next[0]) : load(next);
      }
      int32_t codes[16];
      for (int rank = 0; rank < 16; ++rank) codes[rank] = search.code_of_rank[rank];
      code_of_rank_ = _mm512_loadu_si512(codes);
    }

    PKG_INLINE void encode(const Floats (&v)[2], uint8_t* to) const {
      _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                       _mm_unpacklo_epi64(pairs(v[0]), pairs(v[1])));
    }

   private:
    PKG_INLINE __m128i pairs(Floats v) const {
      __m512i rank = _mm512_setzero_si512();
      PKG_UNROLL
      for (int level = 0; level < 4; ++level) {
        const Floats threshold =
            level == 0 ? thresholds_[0] : _mm512_permutexvar_ps(rank, thresholds_[level]);
        rank = _mm512_mask_add_epi32(rank, _mm512_cmp_ps_mask(v, threshold, _CMP_GT_OQ), rank,
                                     _mm512_set1_epi32(8 >> level));
      }
      const __m512i codes = _mm512_permutexvar_epi32(rank, code_of_rank_);
      return _mm512_cvtepi64_epi8(
          _mm512_or_si512(_mm512_slli_epi64(codes, 4), _mm512_srli_epi64(codes, 32)));
    }

    Floats thresholds_[4];
    __m512i code_of_rank_;
  };

 private:
  static __m512i bits(Floats v) { return _mm512_castps_si512(v); }
  static __m256i load32(const void* p) {
    return _mm256_loadu_si256(static_cast<const __m256i*>(p));
  }

  template <bool kStream>
  static void store32(void* p, __m256i v) {
    if constexpr (kStream) {  // In halves, as allocators align to 16 bytes only.
      _mm_stream_si128(static_cast<__m128i*>(p), _mm256_castsi256_si128(v));
      _mm_stream_si128(static_cast<__m128i*>(p) + 1, _mm256_extracti128_si256(v, 1));
    } else {
      _mm256_storeu_si256(static_cast<__m256i*>(p), v);
    }
  }
};

}  // namespace

const Kernels kAvx512 = kernels_of<Avx512>();

}  // namespace pkg::detail::cpu
