// AArch64, where NEON is always present.
#include <arm_neon.h>
#ifdef _MSC_VER
#include <intrin.h>
#endif

#include "cpu/vector/product.hpp"

namespace pkg::detail::cpu {
namespace {

struct Neon {
  using Floats = float32x4_t;
  static constexpr int kLanes = 4;
  static constexpr int kRegisters = 32;
  static constexpr bool kCanStream = false;  // These cores notice a stream of stores themselves.

  static Floats zero() { return vdupq_n_f32(0); }
  static Floats broadcast(float value) { return vdupq_n_f32(value); }
  static Floats add(Floats a, Floats b) { return vaddq_f32(a, b); }
  static Floats mul(Floats a, Floats b) { return vmulq_f32(a, b); }
  static Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
  static float sum(Floats v) { return vaddvq_f32(v); }

  static Floats max_magnitude(Floats largest, Floats v) {
    return vreinterpretq_f32_u32(vmaxq_u32(bits(largest), bits(vabsq_f32(v))));
  }

  static uint32_t max_bits(Floats v) { return vmaxvq_u32(bits(v)); }

#ifdef _MSC_VER
  static PKG_INLINE void prefetch(const void* p) { __prefetch(p); }
  static PKG_INLINE void prefetch_far(const void* p) { __prefetch(p); }
#else
  static PKG_INLINE void prefetch(const void* p) { __builtin_prefetch(p); }
  static PKG_INLINE void prefetch_far(const void* p) { __builtin_prefetch(p, 0, 2); }
#endif
  static void fence() {}

  static Floats load(const float* p) { return vld1q_f32(p); }
  static Floats load(const Float16* p) { return vcvt_f32_f16(vreinterpret_f16_u16(load8(p))); }
  static Floats load(const BFloat16* p) { return vreinterpretq_f32_u32(vshll_n_u16(load8(p), 16)); }

  template <bool>
  static void store(float* p, Floats v) {
    vst1q_f32(p, v);
  }

  template <bool>
  static void store(Float16* p, Floats v) {
    store8(p, vreinterpret_u16_f16(vcvt_f16_f32(v)));
  }

  template <bool>
  static void store(BFloat16* p, Floats v) {
    // A NaN here is a product, so it is quiet; it only must not be rounded up.
    const uint32x4_t odd = vandq_u32(vshrq_n_u32(bits(v), 16), vdupq_n_u32(1));
    const uint32x4_t bias = vandq_u32(vaddq_u32(odd, vdupq_n_u32(0x7FFF)), vceqq_f32(v, v));
    store8(p, vaddhn_u32(bits(v), bias));
  }

  // Looks up each byte of the floats on its own, and zips them together.
  class Decoder {
   public:
    explicit Decoder(const Lookup& lookup) {
      PKG_UNROLL
      for (int i = 0; i < 4; ++i) planes_[i] = vld1q_u8(lookup.planes[i]);
    }

    PKG_INLINE void decode(const uint8_t* codes, Floats (&out)[8]) const {
      const uint8x16_t bytes = vld1q_u8(codes);
      const uint8x16_t first = vshrq_n_u8(bytes, 4), second = vandq_u8(bytes, vdupq_n_u8(15));
      look_up(vzip1q_u8(first, second), out);
      look_up(vzip2q_u8(first, second), out + 4);
    }

    PKG_INLINE void decode_shuffled(const uint8_t* codes, int half, Floats (&out)[8]) const {
      const uint8x16_t bytes = vld1q_u8(codes + 16 * half);
      look_up(vshrq_n_u8(bytes, 4), out);
      look_up(vandq_u8(bytes, vdupq_n_u8(15)), out + 4);
    }

    static constexpr int shuffled_index(int half, int vector, int lane) {
      return 32 * half + 2 * (vector % 4 * 4 + lane) + vector / 4;
    }

   private:
    PKG_INLINE void look_up(uint8x16_t index, Floats* out) const {
      const uint8x16_t b0 = vqtbl1q_u8(planes_[0], index), b1 = vqtbl1q_u8(planes_[1], index);
      const uint8x16_t b2 = vqtbl1q_u8(planes_[2], index), b3 = vqtbl1q_u8(planes_[3], index);
      join(vzip1q_u8(b0, b1), vzip1q_u8(b2, b3), out);
      join(vzip2q_u8(b0, b1), vzip2q_u8(b2, b3), out + 2);
    }

    static PKG_INLINE void join(uint8x16_t low, uint8x16_t high, Floats* out) {
      const uint16x8_t a = vreinterpretq_u16_u8(low), b = vreinterpretq_u16_u8(high);
      out[0] = vreinterpretq_f32_u16(vzip1q_u16(a, b));
      out[1] = vreinterpretq_f32_u16(vzip2q_u16(a, b));
    }

    uint8x16_t planes_[4];
  };

  // Two comparisons pick a quarter of the ranks; that quarter's three thresholds are looked up.
  class Encoder {
   public:
    explicit Encoder(const Search& search) : code_of_rank_(vld1q_u8(search.code_of_rank)) {
      const float* t = search.thresholds;
      for (int i = 0; i < 3; ++i) {
        const float of_quarter[4] = {t[i], t[4 + i], t[8 + i], t[12 + i]};
        fine_[i] = vreinterpretq_u8_f32(load(of_quarter));
        coarse_[i] = broadcast(t[4 * i + 3]);
      }
    }

    PKG_INLINE void encode(const Floats (&v)[8], uint8_t* to) const {
      const uint8x16_t a = codes(v), b = codes(v + 4);
      vst1q_u8(to, vsliq_n_u8(vuzp2q_u8(a, b), vuzp1q_u8(a, b), 4));
    }

   private:
    // The rank is in the low byte of each lane.
    PKG_INLINE uint16x8_t rank(Floats v) const {
      const uint32x4_t upper = vcgtq_f32(v, coarse_[1]);
      const uint32x4_t odd = vcgtq_f32(v, vbslq_f32(upper, coarse_[2], coarse_[0]));
      // The byte offsets of the quarter's float, of which the first is also the quarter's rank.
      const uint32x4_t offsets =
          vorrq_u32(vbslq_u32(upper, vdupq_n_u32(0x0B0A0908), vdupq_n_u32(0x03020100)),
                    vandq_u32(odd, vdupq_n_u32(0x04040404)));
      uint32x4_t result = offsets;
      PKG_UNROLL
      for (int i = 0; i < 3; ++i) {
        const uint8x16_t threshold = vqtbl1q_u8(fine_[i], vreinterpretq_u8_u32(offsets));
        result = vsubq_u32(result, vcgtq_f32(v, vreinterpretq_f32_u8(threshold)));
      }
      return vreinterpretq_u16_u32(result);
    }

    PKG_INLINE uint8x16_t codes(const Floats* v) const {
      const uint8x16_t a = vreinterpretq_u8_u16(vuzp1q_u16(rank(v[0]), rank(v[1])));
      const uint8x16_t b = vreinterpretq_u8_u16(vuzp1q_u16(rank(v[2]), rank(v[3])));
      return vqtbl1q_u8(code_of_rank_, vuzp1q_u8(a, b));
    }

    uint8x16_t code_of_rank_;
    uint8x16_t fine_[3];
    Floats coarse_[3];
  };

 private:
  static uint32x4_t bits(Floats v) { return vreinterpretq_u32_f32(v); }
  static uint16x4_t load8(const void* p) { return vld1_u16(static_cast<const uint16_t*>(p)); }
  static void store8(void* p, uint16x4_t v) { vst1_u16(static_cast<uint16_t*>(p), v); }
};

}  // namespace

const Kernels kNeon = kernels_of<Neon>();

}  // namespace pkg::detail::cpu
