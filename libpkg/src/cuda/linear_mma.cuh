// The product for few rows, on the tensor cores of Ampere and later. Its limit is memory bandwidth.
//
// The weights are the 16 x 16 operand, and x is the 16 x 8 one. A sum does not care about order, so
// each thread takes 8 consecutive codes and the same 8 columns of x, whichever columns the
// instruction thinks they are. That is why the checkpoint's layout needs no repacking.
#pragma once

#include <type_traits>

#include "cuda/pipeline.cuh"

namespace pkg::detail::cuda {

// A consumer warp computes up to 64 features by kRows rows, over 64 columns of each stage.
template <int kRowCount, int kStageDepth, int kFeatureLimit>
struct MmaLayout {
  static constexpr int kRows = kRowCount, kDepth = kStageDepth, kMaxFeatures = kFeatureLimit;
  static constexpr int kTiles = 4;           // of 16 features
  static constexpr int kGroups = kRows / 8;  // of 8 rows
  static constexpr int kSlices = kDepth / 64;
  static constexpr int kProducers = 128;
  static constexpr int kMaxThreads = kMaxFeatures / 64 * kSlices * 32 + kProducers;
  // A stage holds x, then codes, then scales.
  static constexpr int kCodesOffset = kRows * kDepth * 2;

  __host__ __device__ constexpr explicit MmaLayout(int features)
      : consumers((features + 63) / 64 * kSlices * 32),
        scales_offset(kCodesOffset + features * kDepth / 2),
        stage_bytes(scales_offset + features * scale_pitch(kDepth)),
        sums_pitch(features + 4) {}

  int consumers;
  int scales_offset;
  int stage_bytes;
  int sums_pitch;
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

// Four matrices of 8 lines x 16 bytes. Each lane names one line, and gets 4 bytes of each matrix.
__device__ __forceinline__ uint4 load_matrices(uint32_t address) {
  uint4 v;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "r"(address));
  return v;
}

// Adds this warp's share of every stage to `sums`: features [first, last), one slice of columns.
// kSpan x 32 columns share a scale. Lines g and g + 8 of a fragment are features 2 g and 2 g + 1.
// Rows and features past the end of y multiply whatever the stage holds, and reach no result.
template <int kSpan, class T, class Layout>
__device__ __forceinline__ void consume_stages(const Layout& layout, const PairTable<T>& table,
                                               Ring ring, uint32_t stages, int depth, int first,
                                               int last, int slice,
                                               float (&sums)[Layout::kTiles][Layout::kGroups][4]) {
  constexpr int kCodePitch = Layout::kDepth / 2, kXPitch = Layout::kDepth * 2;
  constexpr int kScalePitch = scale_pitch(Layout::kDepth);
  const uint32_t lane = threadIdx.x % 32;
  const uint32_t x_at = lane / 4 * kXPitch + (slice * 8 + lane % 8) * 16;
  const uint32_t codes_at = Layout::kCodesOffset +
                            (first + lane % 8 * 2 + lane / 8 % 2) * kCodePitch +
                            ((slice * 2 + lane / 16) ^ (lane % 8)) * 16;
  const uint32_t scales_at =
      layout.scales_offset + (first + lane / 4) * kScalePitch + slice * 8 / kSpan;

  // A warp whose columns lie past the end has nothing to release either: that stage is the last.
#pragma unroll 1
  for (int k = slice * 64; k < depth; k += Layout::kDepth, ring.advance()) {
    const uint32_t stage = stages + ring.stage() * layout.stage_bytes;
    ring.wait_until_full();
    uint4 next = load_matrices(stage + codes_at);
    uint4 x[2][Layout::kGroups];
#pragma unroll
    for (int i = 0; i < 2 * Layout::kGroups; ++i) {
      x[i % 2][i / 2] = load_vector(stage + (x_at ^ (i % 2 * 64)) + i / 2 * 8 * kXPitch);
    }
#pragma unroll
    for (int tile = 0; tile < Layout::kTiles; ++tile) {
      const uint32_t codes[4] = {next.x, next.y, next.z, next.w};
      const bool more = tile + 1 < Layout::kTiles && first + tile * 16 + 16 < last;
      if (tile + 1 < Layout::kTiles) {
        next = load_matrices(stage + codes_at + (tile + more) * 16 * kCodePitch);
      }
#pragma unroll
      for (int half = 0; half < 2; half += kSpan) {
        uint32_t w[8 * kSpan];
#pragma unroll
        for (int i = 0; i < 8 * kSpan; ++i) {
          w[i] = table.look_up(codes[(half + i / 8) * 2 + i % 2], table.selector(i % 8 / 2));
        }
        const uint32_t at = stage + scales_at + tile * 16 * kScalePitch + half * 4;
        const float scales[2] = {load_float(at), load_float(at + 8 * kScalePitch)};
#pragma unroll
        for (int group = 0; group < Layout::kGroups; ++group) {
          // Scaling a block's sums is cheaper than scaling its weights, and rounds less.
          float unscaled[4] = {};
#pragma unroll
          for (int i = 0; i < kSpan; ++i) {
            const uint4 columns = x[half + i][group];
            mma<T>(unscaled, w + 8 * i, columns.x, columns.y);
            mma<T>(unscaled, w + 8 * i + 4, columns.z, columns.w);
          }
#pragma unroll
          for (int i = 0; i < 4; ++i) sums[tile][group][i] += unscaled[i] * scales[i / 2];
        }
      }
      // This branch also keeps the assembler from starting all tiles at once and spilling
      // registers.
      if (!more) break;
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
  const int thread = threadIdx.x, depth = static_cast<int>(args.depth);
  // Once the ring is drained, it holds the sums of each slice of the depth.
  auto* partial = reinterpret_cast<float*>(shared + kPipelineOffset);
  const int pitch = layout.sums_pitch;

  Ring ring(address_of(shared), args.stages);
  ring.set_up(Layout::kProducers, layout.consumers);
  if (thread >= layout.consumers) {
    const Producer<Layout::kProducers> producer(args, thread - layout.consumers);
#pragma unroll 1
    for (int k = 0; k < depth; k += kDepth, ring.advance()) {
      const uint32_t stage = stages + ring.stage() * layout.stage_bytes;
      ring.wait_until_empty();
      producer.template copy_codes<kDepth, Layout::kMaxFeatures>(stage + Layout::kCodesOffset,
                                                                 corner.feature, features, k);
      producer.template copy_scales<kDepth, Layout::kMaxFeatures>(stage + layout.scales_offset,
                                                                  corner.feature, features, k);
      producer.template copy_x<kDepth, Layout::kRows, 4>(stage, corner.row, rows, k);
      ring.mark_full();
    }
    return producer.drain();
  }

  const PairTable<T> table(shared, entry, layout.consumers);
  const int slice = threadIdx.x / 32 % Layout::kSlices;
  // One or two sets of warps share the features, in whole tiles.
  const int share = args.block_features > 64 ? (args.block_features + 16) / 32 * 16 : 64;
  const int first = threadIdx.x / 32 / Layout::kSlices * share;
  const int last = min(first + share, args.block_features);
  float sums[kTiles][kGroups][4] = {};
  if (args.weights.block_shift == 5) {
    consume_stages<1>(layout, table, ring, stages, depth, first, last, slice, sums);
  } else {
    consume_stages<2>(layout, table, ring, stages, depth, first, last, slice, sums);
  }
  sync_consumers(layout.consumers);
#pragma unroll
  for (int tile = 0; tile < kTiles; ++tile) {
    const int feature = first + tile * 16 + thread % 32 / 4 * 2;
#pragma unroll
    for (int i = 0; i < 2 * kGroups; ++i) {
      const int row = i / 2 * 8 + thread % 4 * 2 + i % 2;
      if (feature < last && row < rows) {
        *reinterpret_cast<float2*>(partial + (slice * rows + row) * pitch + feature) = {
            sums[tile][i / 2][i % 2], sums[tile][i / 2][i % 2 + 2]};
      }
    }
  }
  sync_consumers(layout.consumers);

  // Always in the same order, so that results do not change from run to run.
#pragma unroll 1
  for (int i = thread; i < rows * features; i += layout.consumers) {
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
