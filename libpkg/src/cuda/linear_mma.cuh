// The product for few rows, on the tensor cores of Ampere and later. Its limit is memory bandwidth.
//
// Each block takes an equal share of the features, a tile at a time. Its warps split the columns.
#pragma once

#include "cuda/consumer.cuh"
#include "cuda/hopper.cuh"
#include "cuda/overlap.cuh"
#include "cuda/producer.cuh"

namespace pkg::detail::cuda {

// A consumer warp computes up to 64 features by kRows rows, over 64 columns of each stage.
template <int kRowCount, int kStageDepth, int kFeatureLimit, bool kByCopyEngine = false>
struct MmaLayout {
  static constexpr int kRows = kRowCount, kDepth = kStageDepth, kMaxFeatures = kFeatureLimit;
  static constexpr bool kUsesCopyEngine = kByCopyEngine;  // for the codes; needs sm_90a
  static constexpr int kFragments = 4;                    // of 16 features
  static constexpr int kGroups = kRows / 8;               // of 8 rows
  static constexpr int kSlices = kDepth / 64;
  static constexpr int kSets = kMaxFeatures / 64;  // of warps, which share a tile's features
  static constexpr int kConsumers = kSets * kSlices * 32, kProducers = 128;
  static constexpr int kThreads = kConsumers + kProducers;
  static constexpr int kRowsPerSum = kRows < 16 ? kRows : 16;

  // A stage holds codes, then scales, then x. After a tile's last stage, it holds the slices' sums.
  __host__ __device__ constexpr MmaLayout(int64_t rows, int features, bool fine)
      : x_rows(rows < kRows ? static_cast<int>(rows) : kRows),
        scales_start(features * kDepth / 2),
        x_start(scales_start + features * scale_pitch(kDepth, fine)),
        sums_pitch(features + 4),
        stage_bytes(x_start + x_rows * kDepth * 2) {
    const int sums_bytes = kSlices * (x_rows < kRowsPerSum ? x_rows : kRowsPerSum) * sums_pitch * 4;
    stage_bytes = ((stage_bytes < sums_bytes ? sums_bytes : stage_bytes) + 1023) / 1024 * 1024;
  }

  int x_rows;
  int scales_start;
  int x_start;
  int sums_pitch;
  int stage_bytes;
};

#if __CUDA_ARCH__ >= 800

// The tiles of one block. The grid's x counts tiles of rows, and its y shares of the features.
template <int kRows>
class Share {
 public:
  __device__ explicit Share(const LinearArgs& args) : step_(args.schedule.features) {
    const unsigned least = args.schedule.fragments, extra = args.schedule.larger_shares;
    tile_.row = int64_t{blockIdx.x} * kRows;
    tile_.rows = static_cast<int>(min(args.rows - tile_.row, int64_t{kRows}));
    tile_.feature = (blockIdx.y * least + min(blockIdx.y, extra)) * 16;
    left_ = min(static_cast<unsigned>(args.features - tile_.feature),
                (least + (blockIdx.y < extra)) * 16);
    tile_.features = min(left_, step_);
  }

  __device__ const Tile& tile() const { return tile_; }

  __device__ bool advance() {
    tile_.feature += step_;
    left_ -= step_;
    tile_.features = min(left_, step_);
    return left_ > 0;
  }

 private:
  Tile tile_;
  int step_;
  int left_;
};

// A consumer warp's sums over its slice of the columns.
template <class T, class Layout>
class SliceSums {
 public:
  __device__ SliceSums(const Layout& layout, const Tile& tile) : layout_(layout) {
    const int share = (tile.features + 16 * Layout::kSets - 1) / (16 * Layout::kSets) * 16;
    first_ = Layout::kSets == 1 ? 0 : threadIdx.x / 32 / Layout::kSlices * share;
    count_ = min(share, tile.features - first_);
  }

  // Adds every stage of a tile, and leaves `ring` at the last one, which it does not release.
  // Rows and features past the end of y multiply whatever the stage holds, and reach no result.
  template <bool kFine>
  __device__ void add_stages(const PairTable<T>& table, Ring& ring, uint32_t stages, int depth) {
    const uint32_t lane = threadIdx.x % 32;
    const uint32_t codes_at = codes_offset<kDepth>(
        first_ + (feature_of_line(lane % 8) ^ (lane / 8 % 2)), slice() * 2 + lane / 16);
    uint32_t scales_at[2];
#pragma unroll
    for (int line = 0; line < 2; ++line) {
      scales_at[line] = layout_.scales_start + slice() * (kFine ? 8 : 4) +
                        (first_ + (feature_of_line(lane / 4) ^ line)) * scale_pitch(kDepth, kFine);
    }
    uint32_t x_at[kGroups];
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const int row = min(group * 8 + static_cast<int>(lane / 4), layout_.x_rows - 1);
      x_at[group] = layout_.x_start + x_offset<kDepth>(row, slice() * 8 + lane % 4);
    }
    const int end = count_ > 0 ? depth - slice() * 64 : 0;
#pragma unroll 1
    for (int k = 0;;) {
      const uint32_t stage = stages + ring.stage() * layout_.stage_bytes;
      ring.wait_until_full();
      if (k < end) {
        uint4 x[2][kGroups];
#pragma unroll
        for (int i = 0; i < 2 * kGroups; ++i) {
          x[i % 2][i / 2] = load_vector(stage + (x_at[i / 2] ^ (i % 2 * 64)));
        }
        // Two fragments at a time hide each other's latency, where registers allow.
#pragma unroll
        for (int i = 0; i < Layout::kFragments; i += 2) {
          if (kGroups > 2) {
            if (count_ > i * 16) add<kFine, 1>(table, i, stage, codes_at, scales_at, x);
            if (count_ > i * 16 + 16) add<kFine, 1>(table, i + 1, stage, codes_at, scales_at, x);
          } else if (count_ > i * 16 + 16) {
            add<kFine, 2>(table, i, stage, codes_at, scales_at, x);
          } else if (count_ > i * 16) {
            add<kFine, 1>(table, i, stage, codes_at, scales_at, x);
          }
        }
      }
      k += kDepth;
      if (k >= depth) return;
      ring.mark_empty();
      ring.advance();
    }
  }

  // Adds up the slices in `scratch`, always in the same order, so that results never change.
  __device__ void store(const LinearArgs& args, const Tile& tile, float* scratch) const {
    constexpr int kRowsPerSum = Layout::kRowsPerSum;
    const int pitch = layout_.sums_pitch, lane = threadIdx.x % 32;
#pragma unroll
    for (int top = 0; top < Layout::kRows; top += kRowsPerSum) {
      const int rows = min(tile.rows - top, kRowsPerSum);
      sync_consumers(Layout::kConsumers);
#pragma unroll
      for (int fragment = 0; fragment < Layout::kFragments; ++fragment) {
        const int feature = fragment * 16 + feature_of_line(lane / 4);
#pragma unroll
        for (int i = 0; i < kRowsPerSum / 4; ++i) {
          const int row = i / 2 * 8 + lane % 4 * 2 + i % 2;
          const float* sums = sums_[fragment][top / 8 + i / 2];
          if (fragment * 16 < count_ && row < rows) {
            float* line = scratch + (slice() * rows + row) * pitch + first_;
            line[feature] = sums[i % 2];
            line[feature ^ 1] = sums[i % 2 + 2];
          }
        }
      }
      sync_consumers(Layout::kConsumers);
      // A thread adds up four features of one row.
      constexpr int kPerRow = Layout::kMaxFeatures / 4;
      const int feature = threadIdx.x % kPerRow * 4;
      if (feature >= tile.features) continue;
#pragma unroll 1
      for (int row = threadIdx.x / kPerRow; row < rows; row += Layout::kConsumers / kPerRow) {
        const int64_t first = tile.feature + feature;
        float total[4] = {};
#pragma unroll
        for (int i = 0; i < Layout::kSlices; ++i) {
          const auto part =
              *reinterpret_cast<float4*>(scratch + (i * rows + row) * pitch + feature);
          total[0] += part.x, total[1] += part.y, total[2] += part.z, total[3] += part.w;
        }
        T* y = static_cast<T*>(args.y) + (tile.row + top + row) * args.features + first;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          if (args.bias != nullptr && feature + i < tile.features) {
            total[i] += load_element<T>(args.bias, first + i);
          }
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          if (feature + i < tile.features) store_element<T>(y, i, total[i]);
        }
      }
    }
  }

 private:
  static constexpr int kDepth = Layout::kDepth, kGroups = Layout::kGroups;

  static __device__ int slice() { return threadIdx.x / 32 % Layout::kSlices; }

  // Adds 64 columns of kCount fragments, from the one numbered `first`.
  template <bool kFine, int kCount>
  __device__ void add(const PairTable<T>& table, int first, uint32_t stage, uint32_t codes_at,
                      const uint32_t (&scales_at)[2], const uint4 (&x)[2][kGroups]) {
    constexpr int kPitch = scale_pitch(kDepth, kFine);
    uint4 codes[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      codes[i] = load_matrices(stage + codes_at + (first + i) * 8 * kDepth);
    // Scaling a block's sums is cheaper than scaling its weights, and rounds less.
    float unscaled[kCount][kGroups][4] = {};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const uint32_t words[2] = {half ? codes[i].z : codes[i].x, half ? codes[i].w : codes[i].y};
        uint32_t w[8];
#pragma unroll
        for (int j = 0; j < 8; ++j) w[j] = table.look_up(words[j % 2], table.selector(j / 2));
#pragma unroll
        for (int group = 0; group < kGroups; ++group) {
          mma<T>(unscaled[i][group], w, x[half][group].x, x[half][group].y);
          mma<T>(unscaled[i][group], w + 4, x[half][group].z, x[half][group].w);
        }
        if (!kFine && half == 0) continue;
        const uint32_t at = stage + (first + i) * 16 * kPitch + (kFine ? half * 4 : 0);
        const float scales[2] = {load_float(at + scales_at[0]), load_float(at + scales_at[1])};
#pragma unroll
        for (int j = 0; j < 4 * kGroups; ++j) {
          sums_[first + i][j / 4][j % 4] += unscaled[i][j / 4][j % 4] * scales[j % 4 / 2];
          unscaled[i][j / 4][j % 4] = 0;
        }
      }
    }
  }

  const Layout& layout_;
  int first_;  // of the tile's features
  int count_;
  float sums_[Layout::kFragments][kGroups][4] = {};
};

template <class Layout>
__device__ __forceinline__ void produce_stages(const LinearArgs& args,
                                               [[maybe_unused]] const TensorMap& codes_map,
                                               const Layout& layout, Ring ring, uint32_t stages) {
  constexpr int kDepth = Layout::kDepth, kMaxFeatures = Layout::kMaxFeatures;
  const int thread = threadIdx.x - Layout::kConsumers;
  const Producer<Layout::kProducers> producer(args, thread);
  Share<Layout::kRows> share(args);
  const Tile& tile = share.tile();
  wait_for_earlier_kernels();
  let_next_kernel_start();
  do {
#pragma unroll 1
    for (int k = 0; k < static_cast<int>(args.depth); k += kDepth, ring.advance()) {
      const uint32_t stage = stages + ring.stage() * layout.stage_bytes;
      ring.wait_until_empty();
      if constexpr (Layout::kUsesCopyEngine) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
        static_assert(Layout::kProducers == 2 * kMaxFeatures);
        if (thread == 0) expect_bytes(ring, (tile.features + 15) / 16 * 8 * kDepth);
        // Each warp copies a fragment.
        if (const int line = thread / 2; thread % 32 == 0 && line < tile.features) {
#pragma unroll
          for (int box = 0; box < kDepth / 256; ++box) {
            stream_box(ring, stage + codes_offset<kDepth>(line, box * 8), codes_map,
                       static_cast<int>(tile.feature) + line, k / 2 + box * 128);
          }
        }
#endif
      } else {
        producer.template copy_codes<kDepth, kMaxFeatures>(stage, tile.feature, tile.features, k);
      }
      producer.template copy_scales<kDepth, kMaxFeatures>(stage + layout.scales_start, tile.feature,
                                                          tile.features, k);
      producer.template copy_x<kDepth, Layout::kRows>(stage + layout.x_start, tile.row, tile.rows,
                                                      k);
      ring.mark_full();
    }
  } while (share.advance());
  ring.drain();
}

template <class T, class Layout>
__device__ __forceinline__ void consume_stages(const LinearArgs& args, const Layout& layout,
                                               Ring ring, uint8_t* shared) {
  const PairTable<T> table(shared, args.weights.format, Layout::kConsumers);
  const uint32_t stages = address_of(shared) + kPipelineOffset;
  const int depth = static_cast<int>(args.depth);
  Share<Layout::kRows> share(args);
  wait_for_earlier_kernels();
  do {
    SliceSums<T, Layout> sums(layout, share.tile());
    if (has_fine_scales(args)) {
      sums.template add_stages<true>(table, ring, stages, depth);
    } else {
      sums.template add_stages<false>(table, ring, stages, depth);
    }
    uint8_t* stage = shared + kPipelineOffset + ring.stage() * layout.stage_bytes;
    sums.store(args, share.tile(), reinterpret_cast<float*>(stage));
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
    if constexpr (Layout::kUsesCopyEngine) fence_for_copy_engine();
#endif
    ring.mark_empty();
    ring.advance();
  } while (share.advance());
}

#endif

template <class Layout>
constexpr bool kHasLayout = Layout::kUsesCopyEngine ? kHasWgmma : kHasMma;

template <class T, class Layout>
__global__ void __launch_bounds__(kHasLayout<Layout> ? Layout::kThreads : kAbsentKernelThreads, 1)
    linear_mma([[maybe_unused]] const LinearArgs args,
               [[maybe_unused]] const PKG_GRID_CONSTANT TensorMap codes_map) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kHasLayout<Layout>) {
    extern __shared__ __align__(1024) uint8_t shared[];
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
    if (Layout::kUsesCopyEngine && threadIdx.x == Layout::kConsumers) prefetch_map(codes_map);
#endif
    const Ring ring(shared, 0, args.schedule.stages, Release::kByThread, Layout::kConsumers,
                    Layout::kProducers);
    ring.set_up(Layout::kProducers + Layout::kUsesCopyEngine);
    __syncthreads();
    const Layout layout(args.rows, args.schedule.features, has_fine_scales(args));
    if (threadIdx.x >= Layout::kConsumers) {
      produce_stages(args, codes_map, layout, ring, address_of(shared) + kPipelineOffset);
    } else {
      consume_stages<T>(args, layout, ring, shared);
    }
  }
#endif
}

}  // namespace pkg::detail::cuda
