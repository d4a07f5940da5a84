// How consumer warps turn codes into tensor-core fragments, and sums into y. Needs sm_80.
//
// The weights are always the operand with 16 lines. Lines g and g + 8 of a fragment are two
// neighbouring features, so a thread's results make whole 32-bit words of y.
#pragma once

#include <type_traits>

#include "cuda/operands.cuh"
#include "cuda/ring.cuh"

namespace pkg::detail::cuda {

// Shared memory holds the rings' barriers, the table of code pairs, and then the rings.
constexpr int kPairTableOffset = 1024;
constexpr int kPipelineOffset = kPairTableOffset + 256 * 32 * 4;

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
constexpr bool kHasMma = true;
#else
constexpr bool kHasMma = false;
#endif

#if __CUDA_ARCH__ >= 800

// Which of a fragment's 16 features is its line g. Line g + 8 is the other of that pair. Half of
// the lines take the odd feature first, which puts all eight in different banks.
__device__ __forceinline__ uint32_t feature_of_line(uint32_t g) { return g * 2 + g / 4; }

// Maps a byte of codes to its two table entries, as one register of a fragment. Each lane has a
// copy in a bank of its own, so look-ups never conflict.
template <class T>
class PairTable {
 public:
  // Every consumer calls this.
  __device__ PairTable(uint8_t* shared, pkg_format format, int threads)
      : own_(address_of(shared) + kPairTableOffset + threadIdx.x % 32 * 4) {
    const float entry = kTables[format].values[threadIdx.x % 16];
#pragma unroll 2
    for (int i = threadIdx.x; i < 256 * 8; i += threads) {
      const float pair[2] = {__shfl_sync(kAllLanes, entry, i >> 7),
                             __shfl_sync(kAllLanes, entry, i >> 3)};
      const uint32_t word = Element<T>::pack(pair);
      reinterpret_cast<uint4*>(shared + kPairTableOffset)[i] = {word, word, word, word};
    }
    sync_consumers(threads);
  }

  // A dot product with this picks a byte and multiplies it by the table's pitch in one instruction.
  static __device__ uint32_t selector(int byte) { return 128u << (8 * byte); }

  __device__ uint32_t look_up(uint32_t codes, uint32_t selector) const {
    return load_word(__dp4a(codes, selector, own_));
  }

 private:
  uint32_t own_;
};

// A scale as the sum of two 16-bit numbers, so that its own rounding adds no error.
template <class T>
class SplitScale {
 public:
  __device__ explicit SplitScale(float scale) {
    float v[2] = {scale, scale};
    high_ = Element<T>::pack(v);
    Element<T>::unpack(high_, v);
    v[0] = v[1] = scale - v[0];
    low_ = Element<T>::pack(v);
  }

  __device__ uint32_t times(uint32_t pair) const {
    uint32_t product;
    // sm_80 cannot multiply bfloat16 without adding, and adding -0 changes nothing.
#define PKG_TIMES(type)                                                                \
  asm("{ .reg .b32 t; fma.rn." type " t, %1, %3, %4; fma.rn." type " %0, %1, %2, t; }" \
      : "=r"(product)                                                                  \
      : "r"(pair), "r"(high_), "r"(low_), "r"(0x80008000u))
    if constexpr (std::is_same_v<T, Half>) {
      PKG_TIMES("f16x2");
    } else {
      PKG_TIMES("bf16x2");
    }
#undef PKG_TIMES
    return product;
  }

 private:
  uint32_t high_, low_;
};

// sums += w (16 x 16) * x (16 x 8). A sum does not care about order, so each thread takes
// consecutive codes and the same columns of x, whichever columns the instruction thinks they are.
// That is why the checkpoint's layout needs no repacking.
template <class T>
__device__ __forceinline__ void mma(float (&sums)[4], const uint32_t* w, uint32_t x0, uint32_t x1) {
#define PKG_MMA(type)                                                        \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "r"(x0), "r"(x1))
  if constexpr (std::is_same_v<T, Half>) {
    PKG_MMA("f16");
  } else {
    PKG_MMA("bf16");
  }
#undef PKG_MMA
}

// A thread's part of a tile of y: two neighbouring features, and two rows of each group of eight.
// Needs an even out_features.
template <class T>
class Output {
 public:
  // `feature` is the tile's feature that is line g of the thread's fragments. It may be odd.
  __device__ Output(const LinearArgs& args, const Tile& tile, int feature)
      : pitch_(args.features), order_(feature % 2 ? 0x1032 : 0x3210) {
    const int row = threadIdx.x % 4 * 2;
    y_ = static_cast<T*>(args.y) + (tile.row + row) * pitch_ + tile.feature + feature / 2 * 2;
    rows_ = feature < tile.features ? tile.rows - row : 0;
    if (args.bias != nullptr && rows_ > 0) {
      bias_[0] = load_element<T>(args.bias, tile.feature + feature);
      bias_[1] = load_element<T>(args.bias, tile.feature + (feature ^ 1));
    }
  }

  __device__ void store(int group, float4 sums) const {
    store_row(group * 8, sums.x, sums.z);
    store_row(group * 8 + 1, sums.y, sums.w);
  }

 private:
  __device__ void store_row(int row, float first, float second) const {
    const float pair[2] = {first + bias_[0], second + bias_[1]};
    const uint32_t word = __byte_perm(Element<T>::pack(pair), 0, order_);
    if (row < rows_) *reinterpret_cast<uint32_t*>(y_ + row * pitch_) = word;
  }

  T* y_;
  int64_t pitch_;
  uint32_t order_;
  int rows_;
  float bias_[2] = {};
};

#endif

}  // namespace pkg::detail::cuda
