// The product for many rows on Hopper (sm_90a). Its limit is the tensor cores' rate.
//
// Each group of four warps decodes 64 features into registers and multiplies them by a tile of x
// that the tensor cores read from shared memory, so decoded weights never reach memory.
#pragma once

#include <type_traits>

#include "cuda/pipeline.cuh"

namespace pkg::detail::cuda {

// The ring's stages hold 64 columns of x. With every fourth comes a slab of 256 columns of weights,
// which makes whole cache lines of codes.
template <int kRows>
struct WgmmaLayout {
  static constexpr int kFeatures = 128;
  static constexpr int kConsumers = kFeatures * 2;
  static constexpr int kProducers = 128;
  static constexpr int kThreads = kConsumers + kProducers;
  static constexpr int kStages = kRows == 256 ? 4 : 8;
  static constexpr int kStageBytes = kRows * 128;
  // One more than the ring spans, so a free stage implies a free slab.
  static constexpr int kSlabs = kStages / 4 + 1;
  static constexpr int kScalesOffset = kFeatures * 128;
  static constexpr int kSlabBytes = kScalesOffset + kFeatures * scale_pitch(256);
  static constexpr int kSlabsOffset = kPipelineOffset + kStages * kStageBytes;
  static constexpr int kSharedBytes = kSlabsOffset + kSlabs * kSlabBytes;
};

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)

// sums += w (64 x 16, in registers) * x (16 x 64, at `address`, with the 128-byte swizzle)
template <class T>
__device__ __forceinline__ void wgmma(float (&sums)[32], const uint32_t* w, uint32_t address) {
  // Swizzle mode 1, and 1024 bytes from each 8 rows to the next.
  const uint64_t descriptor = uint64_t{1} << 62 | uint64_t{1024 / 16} << 32 | address;
#define PKG_SUMS(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define PKG_WGMMA(type)                                                                           \
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type                        \
               " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15,"          \
               " %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29,"           \
               " %30, %31}, {%32, %33, %34, %35}, %36, 1, 1, 1, 0;"                               \
               : PKG_SUMS(0), PKG_SUMS(4), PKG_SUMS(8), PKG_SUMS(12), PKG_SUMS(16), PKG_SUMS(20), \
                 PKG_SUMS(24), PKG_SUMS(28)                                                       \
               : "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "l"(descriptor))
  if constexpr (std::is_same_v<T, Half>) {
    PKG_WGMMA("f16");
  } else {
    PKG_WGMMA("bf16");
  }
#undef PKG_WGMMA
#undef PKG_SUMS
}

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
#define PKG_TIMES(type)                                                            \
  asm("{ .reg .b32 t; mul.rn." type " t, %1, %3; fma.rn." type " %0, %1, %2, t; }" \
      : "=r"(product)                                                              \
      : "r"(pair), "r"(high_), "r"(low_))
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

constexpr bool kHasWgmma = true;
#elif !defined(__CUDA_ARCH__)
constexpr bool kHasWgmma = true;
#else
constexpr bool kHasWgmma = false;
#endif

template <class T, int kRows>
__global__ void __launch_bounds__(kHasWgmma ? WgmmaLayout<kRows>::kThreads : kAbsentKernelThreads,
                                  1) linear_wgmma([[maybe_unused]] const LinearArgs args) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  using Layout = WgmmaLayout<kRows>;
  constexpr int kFeatures = Layout::kFeatures;
  extern __shared__ __align__(1024) uint8_t shared[];
  const float entry = kTables[args.weights.format].values[threadIdx.x % 16];
  const Corner corner = corner_of_block<kRows>(args, kFeatures);
  const int rows = static_cast<int>(min(args.rows - corner.row, int64_t{kRows}));
  const int features = static_cast<int>(min(args.features - corner.feature, int64_t{kFeatures}));
  const uint32_t stages = address_of(shared) + kPipelineOffset;
  const uint32_t slabs = address_of(shared) + Layout::kSlabsOffset;
  const auto steps = static_cast<unsigned>(args.depth / 64);
  const auto slab_of = [&](unsigned step) {
    return slabs + step / 4 % Layout::kSlabs * Layout::kSlabBytes;
  };

  Ring ring(address_of(shared), Layout::kStages);
  ring.set_up(Layout::kProducers, Layout::kConsumers);
  if (threadIdx.x >= Layout::kConsumers) {
    // 256 rows of sums need registers that the producers can spare.
    if constexpr (kRows == 256) asm volatile("setmaxnreg.dec.sync.aligned.u32 56;");
    const Producer<Layout::kProducers> producer(args, threadIdx.x - Layout::kConsumers);
#pragma unroll 1
    for (unsigned step = 0; step < steps; ++step, ring.advance()) {
      const uint32_t k = step * 64;
      ring.wait_until_empty();
      // Weights come a step early, as consumers decode ahead.
      if (step == 0 || (step % 4 == 3 && step + 1 < steps)) {
        const uint32_t slab = slab_of(step + 1), column = (step + 1) / 4 * 256;
        producer.template copy_codes<256, kFeatures>(slab, corner.feature, features, column);
        producer.template copy_scales<256, kFeatures>(slab + Layout::kScalesOffset, corner.feature,
                                                      features, column);
      }
      producer.template copy_x<64, kRows, 1>(stages + ring.stage() * Layout::kStageBytes,
                                             corner.row, rows, k);
      ring.mark_full();
    }
    return producer.drain();
  }

  if constexpr (kRows == 256) asm volatile("setmaxnreg.inc.sync.aligned.u32 224;");
  // Lines g and g + 8 of a warp's fragment are its features 2 g and 2 g + 1.
  const int feature = threadIdx.x / 4 * 2;
  const PairTable<T> table(shared, entry, Layout::kConsumers);
  const uint32_t selector = table.selector(threadIdx.x % 4);
  const int scale_shift = args.weights.block_shift > 5;

  float sums[kRows / 64][32] = {};
  uint32_t pairs[8];
  float scales[2];
  // Looks up the 32 columns of one piece.
  const auto fetch = [&](unsigned piece) {
    const uint32_t slab = slab_of(piece / 2);
    const uint32_t codes_at = slab + feature * 128 + (piece ^ (feature / 2)) % 8 * 16;
    const uint32_t scales_at = slab + Layout::kScalesOffset +
                               scale_line(feature) * scale_pitch(256) +
                               (piece % 8 >> scale_shift) * 4;
    const uint4 even = load_vector(codes_at), odd = load_vector(codes_at + 128);
    scales[0] = load_float(scales_at);
    scales[1] = load_float(scales_at + 8 * scale_pitch(256));
    const uint32_t codes[8] = {even.x, odd.x, even.y, odd.y, even.z, odd.z, even.w, odd.w};
#pragma unroll
    for (int i = 0; i < 8; ++i) pairs[i] = table.look_up(codes[i], selector);
  };
  ring.wait_until_full();
  fetch(0);
  Ring previous = ring;
#pragma unroll 1
  for (unsigned step = 0; step < steps; ++step, previous = ring, ring.advance()) {
    // Descriptors take 18 bits of an address, in units of 16 bytes.
    const uint32_t x = (stages + ring.stage() * Layout::kStageBytes) % (1 << 18) / 16;
    ring.wait_until_full();
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const SplitScale<T> split[2] = {SplitScale<T>(scales[0]), SplitScale<T>(scales[1])};
      uint32_t w[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) w[i] = split[i % 2].times(pairs[i]);
      // The empty statements pin the compiler's register writes and reads outside the products.
#pragma unroll
      for (uint32_t& word : w) asm volatile("" : "+r"(word)::"memory");
      fetch(step * 2 + half + 1);
      asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
      for (int i = 0; i < 2; ++i) {
#pragma unroll
        for (int part = 0; part < kRows / 64; ++part) {
          wgmma<T>(sums[part], w + 4 * i, x + (part * 64 * 128 + half * 64 + i * 32) / 16);
        }
      }
      // These products stay in flight while the next weights are decoded.
      asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
      asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
      if (half == 0 && step > 0) previous.mark_empty();
    }
  }
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
  for (int i = 0; i < kRows / 2; ++i) asm volatile("" : "+f"(sums[i / 32][i % 32])::"memory");

  if (feature >= features) return;
  float bias[2] = {};
  if (args.bias != nullptr) {
    bias[0] = load_element<T>(args.bias, corner.feature + feature);
    bias[1] = load_element<T>(args.bias, corner.feature + feature + 1);
  }
  const int first_row = threadIdx.x % 4 * 2;
  T* y =
      static_cast<T*>(args.y) + (corner.row + first_row) * args.features + corner.feature + feature;
#pragma unroll
  for (int i = 0; i < kRows / 4; ++i) {
    const int row = i / 2 * 8 + i % 2;
    const float* sum = &sums[i / 16][i % 16 / 2 * 4 + i % 2];
    const float pair[2] = {sum[0] + bias[0], sum[2] + bias[1]};
    if (first_row + row < rows) {
      *reinterpret_cast<uint32_t*>(y + row * args.features) = Element<T>::pack(pair);
    }
  }
#endif
}

}  // namespace pkg::detail::cuda
