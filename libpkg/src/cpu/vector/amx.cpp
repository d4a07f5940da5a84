// The bfloat16 product on Intel's matrix tiles (AMX).
//
// Rounding a weight to bfloat16 would break the CPU's error bound. So each one is split into two
// bfloat16 parts, which keep its first 16 bits between them, and both parts meet x.
#if defined(__GNUC__) && !defined(__clang__)
// GCC's own header initialises the unused operands of these intrinsics with themselves.
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>

#include <cstring>

#include "cpu/vector/common.hpp"

namespace pkg::detail::cpu {
namespace {

// A tile of weights is 16 features by a step, and a tile of x is a step by 16 rows.
constexpr int kTileValues = kTileRows * kStep;
constexpr int kTileStride = 64;  // bytes

// This much packed x stays in L2 while the weights go by.
constexpr int64_t kChunkValues = int64_t{256} << 10;

struct alignas(64) TileShapes {
  uint8_t palette, reserved[15];
  uint16_t bytes[16];
  uint8_t rows[16];
};

constexpr TileShapes kShapes = {
    1, {}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};

// GCC's tile loads do not say that they read memory.
PKG_INLINE void compiler_fence() { __asm__ volatile("" : : : "memory"); }

// Which of a step's values the decoder puts at a position. x is packed to match.
constexpr int source_of(int position) { return position % 8 * 4 + position / 8; }

// One step of a panel: for the first 16 features and then the others, the two parts of each weight.
struct alignas(64) PanelStep {
  uint16_t high[kTileFeatures][kStep];
  uint16_t low[kTileFeatures][kStep];
};

class Decoder {
 public:
  explicit Decoder(const Lookup& lookup) : table_(_mm512_loadu_ps(lookup.values)) {
    uint16_t shifts[kStep], upper_halves[kStep];
    for (int i = 0; i < kStep; ++i) {
      shifts[i] = static_cast<uint16_t>(4 * (source_of(i) % 4 ^ 1));
      upper_halves[i] = static_cast<uint16_t>(i % 16 * 2 + 1);
    }
    shifts_ = _mm512_loadu_si512(shifts);
    upper_halves_ = _mm512_loadu_si512(upper_halves);
  }

  // The 16 entries are scaled and split, rather than the weights. Each table holds them twice, so
  // that a lookup ignores the fifth bit of its index.
  template <int kSteps>
  PKG_INLINE void decode(const uint8_t* codes, float scale, PanelStep* to, int feature) const {
    const __m512 entries = _mm512_mul_ps(table_, _mm512_set1_ps(scale));
    const __m512i cut = _mm512_and_si512(_mm512_castps_si512(entries), _mm512_set1_epi32(-0x10000));
    const __m512 rest = _mm512_sub_ps(entries, _mm512_castsi512_ps(cut));
    const __m512i high = _mm512_permutexvar_epi16(upper_halves_, cut);
    const __m512i low = _mm512_permutexvar_epi16(upper_halves_, _mm512_castps_si512(rest));
    PKG_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(codes) + step);
      const __m512i indices = _mm512_srlv_epi16(_mm512_broadcast_i32x4(bytes), shifts_);
      _mm512_store_si512(to[step].high[feature], _mm512_permutexvar_epi16(indices, high));
      _mm512_store_si512(to[step].low[feature], _mm512_permutexvar_epi16(indices, low));
    }
  }

 private:
  __m512 table_;
  __m512i shifts_, upper_halves_;
};

template <int kSteps>
void decode_panel(const Product& p, const Decoder& shared, int64_t first_feature, int64_t k,
                  int64_t depth, PanelStep* panel) {
  const Decoder decoder = shared;  // a copy that the stores cannot change stays in registers
  const uint8_t* codes = p.codes;
  const float* scales = p.scales;
  const int shift = p.block_shift;
  const int64_t next_panel = kTileFeatures * p.in_features;
  for (int f = 0; f < kTileFeatures; ++f) {
    // Past the last feature, repeat it. Those sums are never read.
    const int64_t first = smaller(first_feature + f, p.out_features - 1) * p.in_features + k;
    for (int line = 0; line < kTileDepth / 2; line += 64) {
      _mm_prefetch(ahead(codes, (first + next_panel) / 2 + line), _MM_HINT_T1);
    }
    _mm_prefetch(ahead(scales, ((first + next_panel) >> shift) * 4), _MM_HINT_T1);
    PanelStep* to = panel;
    for (int64_t i = first; i < first + depth; i += kSteps * kStep, to += kSteps) {
      decoder.decode<kSteps>(codes + (i >> 1), scales[i >> shift], to, f);
    }
  }
}

// Tiles 0 to 3 hold sums, 4 and 5 weights, and 6 and 7 one or two strips of x.
template <bool kTwoStrips>
PKG_INLINE void multiply_part(const uint16_t (*weights)[kStep]) {
  _tile_loadd(4, weights[0], kTileStride);
  _tile_dpbf16ps(0, 4, 6);
  if constexpr (kTwoStrips) _tile_dpbf16ps(1, 4, 7);
  _tile_loadd(5, weights[kTileRows], kTileStride);
  _tile_dpbf16ps(2, 5, 6);
  if constexpr (kTwoStrips) _tile_dpbf16ps(3, 5, 7);
}

template <bool kTwoStrips>
void multiply_strips(const uint16_t* x, const PanelStep* panel, int64_t depth, float* sums,
                     int64_t stride, bool first) {
  float* lower = sums + kTileRows * stride;
  const int64_t bytes = stride * 4;
  const char* next_sums = ahead(sums, 2 * kTileStride);
  compiler_fence();
  if (first) {
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
  } else {
    _tile_loadd(0, sums, bytes);
    if constexpr (kTwoStrips) _tile_loadd(1, sums + kTileRows, bytes);
    _tile_loadd(2, lower, bytes);
    if constexpr (kTwoStrips) _tile_loadd(3, lower + kTileRows, bytes);
  }
  for (const PanelStep* end = panel + depth / kStep; panel != end; ++panel, x += kTileValues) {
    // Streamed, so that x does not push the panel out of L1.
    _tile_stream_loadd(6, x, kTileStride);
    if constexpr (kTwoStrips) _tile_stream_loadd(7, x + kTileRows * depth, kTileStride);
    multiply_part<kTwoStrips>(panel->high);
    multiply_part<kTwoStrips>(panel->low);
    // The next two strips' sums, a few features at each step.
    PKG_UNROLL
    for (int f = 0; f < kTileFeatures * kStep / kTileDepth;
         ++f, next_sums = ahead(next_sums, bytes)) {
      _mm_prefetch(next_sums, _MM_HINT_T0);
      _mm_prefetch(ahead(next_sums, kTileStride), _MM_HINT_T0);
    }
  }
  _tile_stored(0, sums, bytes);
  if constexpr (kTwoStrips) _tile_stored(1, sums + kTileRows, bytes);
  _tile_stored(2, lower, bytes);
  if constexpr (kTwoStrips) _tile_stored(3, lower + kTileRows, bytes);
  compiler_fence();
}

void multiply_panel(const Product& p, const PanelStep* panel, int64_t k, int64_t depth,
                    float* sums) {
  const uint16_t* x = static_cast<const uint16_t*>(p.x) + k * p.rows;
  int64_t row = 0;
  for (; row + 2 * kTileRows <= p.rows; row += 2 * kTileRows) {
    multiply_strips<true>(x + row * depth, panel, depth, sums + row, p.stride, k == 0);
  }
  if (row < p.rows) {
    multiply_strips<false>(x + row * depth, panel, depth, sums + row, p.stride, k == 0);
  }
}

void gemm(const Product& p) {
  const Decoder decoder(*p.lookup);
  const auto decode =
      pairs_of_steps(p.in_features, p.block_shift) ? decode_panel<2> : decode_panel<1>;
  const int64_t chunk = round_up(kChunkValues / p.rows, kTileDepth);
  PanelStep panel[kTileDepth / kStep];
  _tile_loadconfig(&kShapes);
  for (int64_t begin = 0; begin < p.in_features; begin += chunk) {
    const int64_t end = smaller(begin + chunk, p.in_features);
    for (int64_t feature = 0; feature < p.features; feature += kTileFeatures) {
      for (int64_t k = begin; k < end; k += kTileDepth) {
        const int64_t depth = smaller(kTileDepth, end - k);
        decode(p, decoder, p.first_feature + feature, k, depth, panel);
        multiply_panel(p, panel, k, depth, p.sums + feature * p.stride);
      }
    }
  }
  _tile_release();  // or every switch of threads would save 8 kB more
}

PKG_INLINE __m512i multiples_of(int64_t step) {
  const __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  return _mm512_mullo_epi32(lanes, _mm512_set1_epi32(static_cast<int>(step)));
}

// A tile of x is [pair of positions][row][2].
void pack(const uint16_t* x, int64_t in_features, int64_t rows, int64_t depth, uint16_t* to) {
  uint16_t sources[kStep];
  for (int i = 0; i < kStep; ++i) sources[i] = static_cast<uint16_t>(source_of(i));
  const __m512i order = _mm512_loadu_si512(sources), pairs = multiples_of(kTileStride);
  if (rows < kTileRows) std::memset(to, 0, kTileRows * depth * sizeof *to);
  for (int64_t k = 0; k < depth; k += kStep, to += kTileValues) {
    for (int64_t row = 0; row < rows; ++row) {
      const __m512i step = _mm512_loadu_si512(x + row * in_features + k);
      _mm512_i32scatter_epi32(to + 2 * row, pairs, _mm512_permutexvar_epi16(order, step), 1);
    }
  }
}

void finish(const Product& p, const float* bias, int64_t rows, uint16_t* y) {
  const __m512i features = multiples_of(p.stride);
  for (int64_t row = 0; row < rows; ++row, y += p.out_features) {
    for (int64_t f = 0; f < p.features; f += 16) {
      const __m512 sums = _mm512_i32gather_ps(features, p.sums + f * p.stride + row, 4);
      const auto rounded = _mm512_cvtneps_pbh(_mm512_add_ps(sums, _mm512_loadu_ps(bias + f)));
      if (f + 16 <= p.features) {
        _mm_prefetch(ahead(y + f, 8 * p.out_features), _MM_HINT_T0);  // four rows on
        std::memcpy(y + f, &rounded, sizeof rounded);
      } else {
        std::memcpy(y + f, &rounded, (p.features - f) * sizeof *y);
      }
    }
  }
}

}  // namespace

const TileKernels kAmx = {pack, gemm, finish};

}  // namespace pkg::detail::cpu
