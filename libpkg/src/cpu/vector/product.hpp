// The linear layer: dot products straight from the codes, and a blocked product for more rows.
#pragma once

#include <cstring>

#include "cpu/vector/codec.hpp"

namespace pkg::detail::cpu {

// Putting decoded values in order costs shuffles, which are what limits a dot product. So where two
// steps share a scale, they are decoded in the order that is cheapest, and x is rearranged to
// match.
template <class V>
void arrange(float* x, int64_t rows, int64_t in_features, int block_shift) {
  if (!pairs_of_steps(in_features, block_shift)) return;
  for (const float* end = x + rows * in_features; x != end; x += 2 * kStep) {
    float ordered[2 * kStep];
    std::memcpy(ordered, x, sizeof ordered);
    PKG_UNROLL
    for (int i = 0; i < 2 * kStep; ++i) {
      const int half = i >= kStep, vector = i % int{kStep} / V::kLanes;
      x[i] = ordered[V::Decoder::shuffled_index(half, vector, i % V::kLanes)];
    }
  }
}

// One row's running dot product. The sum over a block is scaled only once the next block is being
// decoded, so that the decoder never waits for it.
template <class V, int kChains>
struct RowSum {
  typename V::Floats total, unscaled[kChains];

  PKG_INLINE void close_block(typename V::Floats scale) {
    total = V::fma(kChains == 1 ? unscaled[0] : V::add(unscaled[0], unscaled[kChains - 1]), scale,
                   total);
  }

  PKG_INLINE void add_step(const typename V::Floats* entries, const float* x, bool opens_block) {
    PKG_UNROLL
    for (int j = 0; j < kStep / V::kLanes; ++j) {
      const auto values = V::load(x + j * V::kLanes);
      auto& sum = unscaled[j % kChains];
      sum =
          opens_block && j < kChains ? V::mul(entries[j], values) : V::fma(entries[j], values, sum);
    }
  }
};

template <class V, int kRows, int kSteps>
void dot_rows(const Product& p) {
  const typename V::Decoder decoder(*p.lookup);
  const int64_t depth = p.in_features;
  for (int64_t feature = 0; feature < p.features; ++feature) {
    const int64_t first = (p.first_feature + feature) * depth;
    const uint8_t* codes = p.codes + first / 2;
    const float* x = static_cast<const float*>(p.x);
    RowSum<V, kRows <= 2 ? 2 : 1> sums[kRows] = {};
    auto scale = V::zero();
    for (int64_t i = first; i < first + depth; i += kSteps * kStep, codes += kSteps * kStep / 2) {
      V::prefetch(ahead(codes, 2048));
      PKG_UNROLL
      for (int step = 0; step < kSteps; ++step, x += kStep) {
        typename V::Floats entries[kStep / V::kLanes];
        if constexpr (kSteps == 1) {
          decoder.decode(codes, entries);
        } else {
          decoder.decode_shuffled(codes, step, entries);
        }
        PKG_UNROLL
        for (int r = 0; r < kRows; ++r) {
          if (step == 0) sums[r].close_block(scale);
          sums[r].add_step(entries, x + r * depth, step == 0);
        }
      }
      const float* scales = p.scales + (i >> p.block_shift);
      V::prefetch(ahead(scales, 512));
      scale = V::broadcast(*scales);
    }
    PKG_UNROLL
    for (int r = 0; r < kRows; ++r) {
      sums[r].close_block(scale);
      p.sums[feature * p.stride + r] = V::sum(sums[r].total);
    }
  }
}

template <class V, int kRows = kMaxDotRows>
void dot(const Product& p) {
  if constexpr (kRows > 1) {
    if (p.rows < kRows) return dot<V, kRows - 1>(p);
  }
  pairs_of_steps(p.in_features, p.block_shift) ? dot_rows<V, kRows, 2>(p)
                                               : dot_rows<V, kRows, 1>(p);
}

// Whole steps are decoded, so a row that starts or ends inside one spills into the gap between
// rows.
constexpr int64_t kPanelStride = kPanelDepth + kStep + 16;

template <class V>
void decode_panel(const Product& p, int64_t first_feature, int64_t k, int64_t depth, float* panel) {
  const typename V::Decoder decoder(*p.lookup);
  const uint8_t* codes = p.codes;
  const float* scales = p.scales;
  const int shift = p.block_shift;
  const int64_t count = p.out_features * p.in_features;
  for (int f = 0; f < kPanelFeatures; ++f) {
    // Past the last feature, repeat it. Those sums are never read.
    const int64_t first = smaller(first_feature + f, p.out_features - 1) * p.in_features + k;
    const int64_t end = first + depth;
    // The same row of the next depth block, which no hardware prefetcher would guess.
    for (int line = 0; line < kPanelDepth / 2; line += 64) {
      V::prefetch_far(ahead(codes + (end >> 1), line + 63));
    }
    V::prefetch_far(ahead(scales + (end >> shift), 32));

    int64_t i = first & -kStep;
    float* to = panel + f * kPanelStride - (first - i);
    for (const int64_t stop = smaller(end, count & -kStep); i < stop; i += kStep, to += kStep) {
      decode_step<V, false>(decoder, codes + (i >> 1), scales[i >> shift], to);
    }
    if (i < end) {  // The data ends inside this step.
      uint8_t last[kStep / 2] = {};
      std::memcpy(last, codes + i / 2, divide_up(count - i, 2));
      decode_step<V, false>(decoder, last, scales[i >> shift], to);
    }
  }
}

// Vectors run along the rows of x and weights are broadcast, so the panel needs no transposing.
template <class V, int kVectors, int kFeatures>
PKG_INLINE void multiply_tile(const float* x, const float* panel, int64_t depth, float* sums,
                              int64_t stride) {
  typename V::Floats tile[kFeatures][kVectors];
  PKG_UNROLL
  for (int f = 0; f < kFeatures; ++f) {
    PKG_UNROLL
    for (int v = 0; v < kVectors; ++v) tile[f][v] = V::zero();
    V::prefetch(sums + f * stride);
  }
  PKG_UNROLL_BY_4
  for (int64_t k = 0; k < depth; ++k, x += kVectors * V::kLanes) {
    typename V::Floats column[kVectors];
    if constexpr (kVectors > 1) V::prefetch(ahead(x, 1024));
    PKG_UNROLL
    for (int v = 0; v < kVectors; ++v) column[v] = V::load(x + v * V::kLanes);
    PKG_UNROLL
    for (int f = 0; f < kFeatures; ++f) {
      const auto weight = V::broadcast(panel[f * kPanelStride + k]);
      PKG_UNROLL
      for (int v = 0; v < kVectors; ++v) tile[f][v] = V::fma(column[v], weight, tile[f][v]);
    }
  }
  PKG_UNROLL
  for (int f = 0; f < kFeatures; ++f) {
    PKG_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      float* sum = sums + f * stride + v * V::kLanes;
      V::template store<false>(sum, V::add(V::load(sum), tile[f][v]));
    }
  }
}

// A panel is decoded once into L1 and meets every row there. The weights never exist in memory.
template <class V>
void gemm(const Product& p) {
  constexpr int kStrip = 2 * V::kLanes;
  constexpr int kAtOnce = V::kRegisters >= 32 ? kPanelFeatures : kPanelFeatures / 2;
  alignas(64) float storage[kStep + kPanelFeatures * kPanelStride];
  float* panel = storage + kStep;
  std::memset(p.sums, 0, round_up(p.features, kPanelFeatures) * p.stride * sizeof(float));
  for (int64_t k = 0; k < p.in_features; k += kPanelDepth) {
    const int64_t depth = smaller(kPanelDepth, p.in_features - k);
    const float* x = static_cast<const float*>(p.x) + k * p.rows;
    for (int64_t feature = 0; feature < p.features; feature += kPanelFeatures) {
      decode_panel<V>(p, p.first_feature + feature, k, depth, panel);
      float* sums = p.sums + feature * p.stride;
      int64_t row = 0;
      for (; row + kStrip <= p.rows; row += kStrip) {
        for (int f = 0; f < kPanelFeatures; f += kAtOnce) {
          multiply_tile<V, 2, kAtOnce>(x + row * depth, panel + f * kPanelStride, depth,
                                       sums + f * p.stride + row, p.stride);
        }
      }
      if (row < p.rows) {
        multiply_tile<V, 1, kPanelFeatures>(x + row * depth, panel, depth, sums + row, p.stride);
      }
    }
  }
}

template <class V>
constexpr Kernels kernels_of() {
  return {V::kLanes, quantize<V>, dequantize<V>, arrange<V>, dot<V>, gemm<V>};
}

}  // namespace pkg::detail::cpu
