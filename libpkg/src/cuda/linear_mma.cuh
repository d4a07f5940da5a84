// The product for few rows, on the tensor cores of Ampere and later. Its limit is memory bandwidth.
//
// The weights are the 16 x 16 operand, and x is the 16 x 8 one. A sum does not care about order, so
// each thread takes 8 consecutive codes and the same 8 columns of x, whichever columns the
// instruction thinks they are. That is why the checkpoint's layout needs no repacking.
#pragma once

#include <type_traits>

#include "cuda/pipeline.cuh"

namespace pkg::detail::cuda {

// A consumer warp computes kTiles x 16 features by kGroups x 8 rows, over 64 columns of each stage.
template <int kGroups_, int kTiles_, int kDepth_, int kMaxFeatures_, int kProducers_>
struct MmaLayout {
  static constexpr int kGroups = kGroups_, kTiles = kTiles_, kDepth = kDepth_;
  static constexpr int kMaxFeatures = kMaxFeatures_, kProducers = kProducers_;
  static constexpr int kRows = kGroups * 8;
  static constexpr int kSlices = kDepth / 64;
  static constexpr int kMaxThreads = kMaxFeatures / (kTiles * 16) * kSlices * 32 + kProducers;
  // A stage holds x, then codes, then scales.
  static constexpr int kCodesOffset = kRows * kDepth * 2;

  __host__ __device__ constexpr explicit MmaLayout(int features)
      : lines((features + kTiles * 16 - 1) / (kTiles * 16) * (kTiles * 16)),
        consumers(lines / (kTiles * 16) * kSlices * 32),
        scales_offset(kCodesOffset + lines * kDepth / 2),
        stage_bytes((scales_offset + lines * scale_pitch(kDepth) + 127) / 128 * 128) {}

  int lines;
  int consumers;
  int scales_offset;
  int stage_bytes;
};

#if __CUDA_ARCH__ >= 800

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

// Lines g and g + 8 of a fragment are features 2 g and 2 g + 1. Features and rows past the end
// multiply whatever shared memory holds, which costs no branch and reaches no result.
template <class T, class Layout, int kTiles, int kGroups>
__device__ __forceinline__ void consume_stages(const LinearArgs& args, const Layout& layout,
                                               const PairTable<T>& table, Ring ring,
                                               uint32_t stages, int feature, int slice,
                                               float (&sums)[kTiles][kGroups][4]) {
  constexpr int kCodePitch = Layout::kDepth / 2, kXPitch = Layout::kDepth * 2;
  constexpr int kScalePitch = scale_pitch(Layout::kDepth);
  const uint32_t lane = threadIdx.x % 32;
  const int second_scale = args.weights.block_shift == 5 ? 4 : 0;
  const uint32_t x_at = lane / 4 * kXPitch + (slice * 8 + lane % 8) * 16;
  const uint32_t codes_at = Layout::kCodesOffset +
                            (feature + lane % 8 * 2 + lane / 8 % 2) * kCodePitch +
                            ((slice * 2 + lane / 16) ^ (lane % 8)) * 16;
  const uint32_t scales_at =
      layout.scales_offset + (feature + lane / 4 * 2) * kScalePitch + slice * (4 + second_scale);

  // A warp whose columns lie past the end has nothing to release either: that stage is the last.
#pragma unroll 1
  for (int k = slice * 64; k < static_cast<int>(args.depth); k += Layout::kDepth, ring.advance()) {
    const uint32_t stage = stages + ring.stage() * layout.stage_bytes;
    ring.wait_until_full();
    uint32_t codes[kTiles][4];
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      uint32_t* c = codes[tile];
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(c[0]), "=r"(c[1]), "=r"(c[2]), "=r"(c[3])
                   : "r"(stage + codes_at + tile * 16 * kCodePitch));
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      uint4 x[kGroups];
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        x[group] = load_vector(stage + (x_at ^ (half * 64)) + group * 8 * kXPitch);
      }
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        uint32_t w[8];
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          w[i] = table.look_up(codes[tile][half * 2 + i % 2], table.selector(i / 2));
        }
        const uint32_t at = stage + scales_at + half * second_scale + tile * 16 * kScalePitch;
        const float scales[2] = {__uint_as_float(load_word(at)),
                                 __uint_as_float(load_word(at + kScalePitch))};
#pragma unroll
        for (int group = 0; group < kGroups; ++group) {
          // Scaling 32 columns' sums is cheaper than scaling their weights, and rounds less.
          float unscaled[4] = {};
          mma<T>(unscaled, w, x[group].x, x[group].y);
          mma<T>(unscaled, w + 4, x[group].z, x[group].w);
#pragma unroll
          for (int i = 0; i < 4; ++i) sums[tile][group][i] += unscaled[i] * scales[i / 2];
        }
      }
    }
    ring.mark_empty();
  }
}

#endif

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
constexpr bool kHasMma = true;
#else
constexpr bool kHasMma = false;
#endif

template <class T, class Layout>
__global__ void __launch_bounds__(kHasMma ? Layout::kMaxThreads : kAbsentKernelThreads, 1)
    linear_mma([[maybe_unused]] const LinearArgs args) {
#if __CUDA_ARCH__ >= 800
  extern __shared__ __align__(1024) uint8_t shared[];
  constexpr int kTiles = Layout::kTiles, kGroups = Layout::kGroups, kDepth = Layout::kDepth;
  const Layout layout(args.block_features);
  const float entry = kTables[args.weights.format].values[threadIdx.x % 16];
  const Corner corner = corner_of_block<Layout::kRows>(args, args.block_features);
  const int rows = static_cast<int>(min(args.rows - corner.row, int64_t{Layout::kRows}));
  const int features =
      static_cast<int>(min(args.features - corner.feature, int64_t{args.block_features}));
  const uint32_t stages = address_of(shared) + kPipelineOffset;
  const int thread = threadIdx.x;
  // Once the ring is drained, it holds the sums of each slice of the depth.
  auto* partial = reinterpret_cast<float*>(shared + kPipelineOffset);
  const int pitch = layout.lines + 4;

  Ring ring(address_of(shared), args.stages);
  ring.set_up(Layout::kProducers, layout.consumers);
  if (thread >= layout.consumers) {
    const Producer<Layout::kProducers> producer(args, thread - layout.consumers);
#pragma unroll 1
    for (int k = 0; k < static_cast<int>(args.depth); k += kDepth, ring.advance()) {
      const uint32_t stage = stages + ring.stage() * layout.stage_bytes;
      ring.wait_until_empty();
      producer.template copy_codes<kDepth, Layout::kMaxFeatures>(stage + Layout::kCodesOffset,
                                                                 corner.feature, features, k);
      producer.template copy_scales<kDepth>(stage + layout.scales_offset, corner.feature, features,
                                            k);
      producer.template copy_x<kDepth, Layout::kRows, 4>(stage, corner.row, rows, k);
      ring.mark_full();
    }
    producer.drain();
  } else {
    const PairTable<T> table(shared, entry, layout.consumers);
    const int slice = threadIdx.x / 32 % Layout::kSlices;
    const int first = threadIdx.x / 32 / Layout::kSlices * kTiles * 16;
    float sums[kTiles][kGroups][4] = {};
    consume_stages(args, layout, table, ring, stages, first, slice, sums);
    sync_consumers(layout.consumers);
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      const int feature = first + tile * 16 + thread % 32 / 4 * 2;
#pragma unroll
      for (int i = 0; i < 2 * kGroups; ++i) {
        const int row = i / 2 * 8 + thread % 4 * 2 + i % 2;
        if (row < rows) {
          *reinterpret_cast<float2*>(partial + (slice * rows + row) * pitch + feature) = {
              sums[tile][i / 2][i % 2], sums[tile][i / 2][i % 2 + 2]};
        }
      }
    }
  }
  __syncthreads();

  // Always in the same order, so that results do not change from run to run.
#pragma unroll 1
  for (int i = thread; i < rows * features; i += blockDim.x) {
    const int row = i / features, feature = i % features;
    float sum = 0;
#pragma unroll
    for (int slice = 0; slice < Layout::kSlices; ++slice) {
      sum += partial[(slice * rows + row) * pitch + feature];
    }
    store_y<T>(args, corner.row + row, corner.feature + feature, sum);
  }
#endif
}

}  // namespace pkg::detail::cuda
