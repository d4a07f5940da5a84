// x86-64 with AVX2, FMA and F16C.
#include <immintrin.h>

#include "cpu/vector/product.hpp"

namespace pkg::detail::cpu {
namespace {

struct Avx2 {
  using Floats = __m256;
  static constexpr int kLanes = 8;
  static constexpr int kRegisters = 16;
  static constexpr bool kCanStream = true;

  static Floats zero() { return _mm256_setzero_ps(); }
  static Floats broadcast(float value) { return _mm256_set1_ps(value); }
  static Floats add(Floats a, Floats b) { return _mm256_add_ps(a, b); }
  static Floats mul(Floats a, Floats b) { return _mm256_mul_ps(a, b); }
  static Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

  static float sum(Floats v) {
    __m128 s = _mm_add_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    s = _mm_add_ps(s, _mm_movehl_ps(s, s));
    return _mm_cvtss_f32(_mm_add_ss(s, _mm_movehdup_ps(s)));
  }

  static Floats max_magnitude(Floats largest, Floats v) {
    const __m256i magnitude = _mm256_and_si256(bits(v), _mm256_set1_epi32(0x7FFFFFFF));
    return _mm256_castsi256_ps(_mm256_max_epi32(bits(largest), magnitude));
  }

  static uint32_t max_bits(Floats v) {
    __m128i m = _mm_max_epi32(low(bits(v)), high(bits(v)));
    m = _mm_max_epi32(m, _mm_shuffle_epi32(m, 0x4E));
    return _mm_cvtsi128_si32(_mm_max_epi32(m, _mm_shuffle_epi32(m, 0xB1)));
  }

  static PKG_INLINE void prefetch(const void* p) {
    _mm_prefetch(static_cast<const char*>(p), _MM_HINT_T0);
  }
  static PKG_INLINE void prefetch_far(const void* p) {
    _mm_prefetch(static_cast<const char*>(p), _MM_HINT_T1);
  }
  static void fence() { _mm_sfence(); }

  static Floats load(const float* p) { return _mm256_loadu_ps(p); }
  static Floats load(const Float16* p) { return _mm256_cvtph_ps(load16(p)); }
  static Floats load(const BFloat16* p) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load16(p)), 16));
  }

  template <bool kStream>
  static void store(float* p, Floats v) {
    if constexpr (kStream) {  // In halves, as allocators align to 16 bytes only.
      store16<true>(p, low(bits(v)));
      store16<true>(p + 4, high(bits(v)));
    } else {
      _mm256_storeu_ps(p, v);
    }
  }

  template <bool kStream>
  static void store(Float16* p, Floats v) {
    store16<kStream>(p, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
  }

  template <bool kStream>
  static void store(BFloat16* p, Floats v) {
    // A NaN here is a product, so it is quiet; it only must not be rounded up.
    const __m256i is_number = bits(_mm256_cmp_ps(v, v, _CMP_ORD_Q));
    const __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits(v), 16), _mm256_set1_epi32(1));
    const __m256i bias = _mm256_add_epi32(odd, _mm256_set1_epi32(0x7FFF));
    const __m256i rounded =
        _mm256_srli_epi32(_mm256_add_epi32(bits(v), _mm256_and_si256(bias, is_number)), 16);
    store16<kStream>(p, _mm_packus_epi32(low(rounded), high(rounded)));
  }

  // Looks up each byte of the floats on its own: a byte shuffle is much cheaper than vpermps.
  class Decoder {
   public:
    explicit Decoder(const Lookup& lookup) {
      PKG_UNROLL
      for (int i = 0; i < 4; ++i) planes_[i] = load16_twice(lookup.planes[i]);
    }

    PKG_INLINE void decode(const uint8_t* codes, Floats (&out)[4]) const {
      // One byte of codes to each word, placed so that the unpacking below ends in order.
      const __m256i spread =
          _mm256_setr_epi8(0, -1, 1, -1, 4, -1, 5, -1, 8, -1, 9, -1, 12, -1, 13, -1,  //
                           2, -1, 3, -1, 6, -1, 7, -1, 10, -1, 11, -1, 14, -1, 15, -1);
      const __m256i words = _mm256_shuffle_epi8(load16_twice(codes), spread);
      // 0x00HL -> 0xL0HL -> 0x0L0H
      look_up(_mm256_srli_epi16(_mm256_mullo_epi16(words, _mm256_set1_epi16(0x1001)), 4), out);
    }

    PKG_INLINE void decode_shuffled(const uint8_t* codes, int half, Floats (&out)[4]) const {
      const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(codes));
      // A multiplication shifts without taking a turn from the shuffles.
      const __m256i index = half ? _mm256_mulhi_epu16(bytes, _mm256_set1_epi16(1 << 12)) : bytes;
      look_up(_mm256_and_si256(index, _mm256_set1_epi8(15)), out);
    }

    static constexpr int shuffled_index(int half, int vector, int lane) {
      return 2 * (lane / 4 * 16 + vector * 4 + lane % 4) + 1 - half;
    }

   private:
    PKG_INLINE void look_up(__m256i index, Floats (&out)[4]) const {
      const __m256i b0 = _mm256_shuffle_epi8(planes_[0], index);
      const __m256i b1 = _mm256_shuffle_epi8(planes_[1], index);
      const __m256i b2 = _mm256_shuffle_epi8(planes_[2], index);
      const __m256i b3 = _mm256_shuffle_epi8(planes_[3], index);
      const __m256i low0 = _mm256_unpacklo_epi8(b0, b1), high0 = _mm256_unpacklo_epi8(b2, b3);
      const __m256i low1 = _mm256_unpackhi_epi8(b0, b1), high1 = _mm256_unpackhi_epi8(b2, b3);
      out[0] = _mm256_castsi256_ps(_mm256_unpacklo_epi16(low0, high0));
      out[1] = _mm256_castsi256_ps(_mm256_unpackhi_epi16(low0, high0));
      out[2] = _mm256_castsi256_ps(_mm256_unpacklo_epi16(low1, high1));
      out[3] = _mm256_castsi256_ps(_mm256_unpackhi_epi16(low1, high1));
    }

    __m256i planes_[4];
  };

  // A binary search. A true comparison is -1, so ranks build up negated, and the tables that they
  // index by their low bits run backwards.
  class Encoder {
   public:
    explicit Encoder(const Search& search) {
      const float* t = search.thresholds;
      middle_ = broadcast(t[7]);
      lower_ = broadcast(t[3]);
      upper_ = broadcast(t[11]);
      third_ = _mm256_setr_ps(t[1], t[13], t[9], t[5], t[1], t[13], t[9], t[5]);
      fourth_ = _mm256_setr_ps(t[0], t[14], t[12], t[10], t[8], t[6], t[4], t[2]);
      code_of_rank_ = load16_twice(search.code_of_rank);
    }

    PKG_INLINE void encode(const Floats (&v)[4], uint8_t* to) const {
      const __m256i ranks = _mm256_abs_epi8(
          _mm256_packs_epi16(_mm256_packs_epi32(negated_rank(v[0]), negated_rank(v[1])),
                             _mm256_packs_epi32(negated_rank(v[2]), negated_rank(v[3]))));
      const __m256i pairs = _mm256_maddubs_epi16(_mm256_shuffle_epi8(code_of_rank_, ranks),
                                                 _mm256_set1_epi16(0x0110));
      const __m128i order = _mm_setr_epi8(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15);
      store16<false>(to, _mm_shuffle_epi8(_mm_packus_epi16(low(pairs), high(pairs)), order));
    }

   private:
    static PKG_INLINE __m256i descend(__m256i node, Floats v, Floats threshold) {
      return _mm256_add_epi32(_mm256_add_epi32(node, node),
                              bits(_mm256_cmp_ps(v, threshold, _CMP_GT_OQ)));
    }

    PKG_INLINE __m256i negated_rank(Floats v) const {
      const Floats above = _mm256_cmp_ps(v, middle_, _CMP_GT_OQ);
      __m256i node = descend(bits(above), v, _mm256_blendv_ps(lower_, upper_, above));
      node = descend(node, v, _mm256_permutevar_ps(third_, node));
      return descend(node, v, _mm256_permutevar8x32_ps(fourth_, node));
    }

    Floats middle_, lower_, upper_, third_, fourth_;
    __m256i code_of_rank_;
  };

 private:
  static __m256i bits(Floats v) { return _mm256_castps_si256(v); }
  static __m128i low(__m256i v) { return _mm256_castsi256_si128(v); }
  static __m128i high(__m256i v) { return _mm256_extracti128_si256(v, 1); }
  static __m128i load16(const void* p) { return _mm_loadu_si128(static_cast<const __m128i*>(p)); }
  static __m256i load16_twice(const void* p) { return _mm256_broadcastsi128_si256(load16(p)); }

  template <bool kStream>
  static void store16(void* p, __m128i v) {
    if constexpr (kStream) {
      _mm_stream_si128(static_cast<__m128i*>(p), v);
    } else {
      _mm_storeu_si128(static_cast<__m128i*>(p), v);
    }
  }
};

}  // namespace

const Kernels kAvx2 = kernels_of<Avx2>();

}  // namespace pkg::detail::cpu
