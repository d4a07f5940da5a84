// The product for more than 16 rows on Hopper (sm_90a).
//
// Each group of four warps decodes 64 features into registers and multiplies them by a tile of x
// that the tensor cores read from shared memory, so decoded weights never reach memory. Blocks stay
// for many tiles. Tiles that would leave most processors idle in the last round are split along
// the depth among the blocks of a cluster, which add their sums through shared memory.
#pragma once

#include "cuda/consumer.cuh"
#include "cuda/hopper.cuh"
#include "cuda/overlap.cuh"
#include "cuda/producer.cuh"

namespace pkg::detail::cuda {

// One ring holds x, in steps of 64 columns. Another holds slabs of 256 columns of weights, which
// makes whole cache lines of codes.
template <int kRowCount, int kWarpGroups>
struct WgmmaLayout {
  static constexpr int kRows = kRowCount, kFeatures = 64 * kWarpGroups;
  static constexpr int kConsumers = 128 * kWarpGroups, kThreads = kConsumers + 128;
  static constexpr int kWeightProducers = 64;
  static constexpr int kSteps = kRows < 256 ? 2 : 1;  // of a stage
  static constexpr int kStepBytes = kRows * 128, kStageBytes = kSteps * kStepBytes;
  static constexpr int kSlabDepth = 256, kSlabs = 3;
  static constexpr int kScalesStart = kFeatures * kSlabDepth / 2;
  // Whether scales multiply each block's sums, which is cheaper for few rows, or its weights.
  static constexpr bool kScalesSums = kRows <= 32;
  // The producers hand registers to the consumers: for large tiles, even some that they could use.
  static constexpr int kProducerRegisters = kRows * kFeatures < 128 * 192 ? 56
                                            : kRows == 256                ? 40
                                                                          : 32;
  static constexpr int kConsumerRegisters =
      (65536 / kThreads / 8 * 8 * (kWarpGroups + 1) - kProducerRegisters) / kWarpGroups / 8 * 8;

  // Of a split tile's sums. A cluster's size need not divide the groups of eight rows.
  static constexpr int kMostReceivedBytes = (kRows / 8 + kMaxClusterSize - 1) * kConsumers * 16;

  static __host__ __device__ constexpr int slab_bytes(bool fine) {
    return kScalesStart + kFeatures * scale_pitch(kSlabDepth, fine);
  }
};

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)

// Columns [begin, end) of one tile, in whole slabs.
struct Job {
  int tile;
  int begin;
  int end;
};

template <class T, class Layout>
class WgmmaBlock {
 public:
  // Every thread of the block calls this.
  __device__ WgmmaBlock(const LinearArgs& args, uint8_t* shared)
      : args_(args),
        shared_(shared),
        mailbox_(shared, 0, 1, Release::kByWarp, kConsumers, 0),
        slab_ring_(shared, 1, Layout::kSlabs,
                   args.scales_in_rows ? Release::kByWarp : Release::kByThread, kConsumers,
                   Layout::kWeightProducers),
        x_ring_(shared, 1 + Layout::kSlabs, args.schedule.stages, Release::kByWarp, kConsumers,
                32) {
    mailbox_.set_up(1);
    slab_ring_.set_up(args.scales_in_rows ? 1 : 1 + Layout::kWeightProducers);
    x_ring_.set_up(1);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    __syncthreads();
  }

  // For one warp.
  __device__ void produce_x(const TensorMap& map) {
    const bool copies = threadIdx.x % 32 == 0;
    if (copies) prefetch_map(map);
    wait_for_earlier_kernels();
    let_next_kernel_start();
    for (Job job = job_from(blockIdx.x); exists(job); job = job_after(job)) {
      const int row = static_cast<int>(tile_of(job).row);
#pragma unroll 1
      for (int k = job.begin; k < job.end; k += 64 * kSteps, x_ring_.advance()) {
        x_ring_.wait_until_empty();
        if (!copies) continue;
        expect_bytes(x_ring_, Layout::kStageBytes);
#pragma unroll
        for (int step = 0; step < kSteps; ++step) {
          copy_box(x_ring_, stage() + step * Layout::kStepBytes, map, row, (k + step * 64) * 2);
        }
      }
    }
    x_ring_.drain();
  }

  __device__ void produce_weights(const TensorMap& codes_map, const TensorMap& scales_map,
                                  int thread) {
    const Producer<Layout::kWeightProducers> producer(args_, thread);
    bool started = false;
    for (Job job = job_from(blockIdx.x); exists(job); job = job_after(job)) {
      const Tile tile = tile_of(job);
      const int feature = static_cast<int>(tile.feature);
      if (!started) {
        if (thread == 0) prefetch_box(codes_map, feature, job.begin / 2);
        if (thread == 0 && args_.scales_in_rows) prefetch_map(scales_map);
#pragma unroll 1
        for (int line = thread; line < tile.features; line += Layout::kWeightProducers) {
          prefetch_scale(args_.weights, (tile.feature + line) * args_.depth + job.begin);
        }
        wait_for_earlier_kernels();
      }
#pragma unroll 1
      for (int k = job.begin; k < job.end; k += kSlabDepth, slab_ring_.advance()) {
        const uint32_t to = slab(has_fine_scales(args_));
        slab_ring_.wait_until_empty();
        if (thread == 0) {
          expect_bytes(slab_ring_,
                       args_.scales_in_rows ? Layout::slab_bytes(false) : Layout::kScalesStart);
          copy_box(slab_ring_, to, codes_map, feature, k / 2);
        }
        if (!args_.scales_in_rows) {
          producer.template copy_single_scales<kSlabDepth>(to + Layout::kScalesStart, tile.feature,
                                                           tile.features, k);
          slab_ring_.mark_full();
        } else if (thread == 0) {
          copy_box(slab_ring_, to + Layout::kScalesStart, scales_map, feature, k / 16);
        }
        // Consumers can start sooner if the first slab need not share memory's bandwidth.
        if (!started) slab_ring_.wait_until_full();
        started = true;
      }
    }
    slab_ring_.drain();
  }

  __device__ void consume() {
    const PairTable<T> table(shared_, args_.weights.format, kConsumers);
    wait_for_earlier_kernels();
    for (Job job = job_from(blockIdx.x); exists(job); job = job_after(job)) {
      float sums[kRows / 2] = {};
      if (args_.scales_in_rows) {
        multiply<false, Release::kByWarp>(table, job, sums);
      } else if (has_fine_scales(args_)) {
        multiply<true, Release::kByThread>(table, job, sums);
      } else {
        multiply<false, Release::kByThread>(table, job, sums);
      }
      const Output<T> output(args_, tile_of(job), feature());
      if (is_split(job)) return store_for_cluster(sums, output);
#pragma unroll
      for (int group = 0; group < kRows / 8; ++group) output.store(group, group_of(sums, group));
    }
  }

 private:
  static constexpr int kRows = Layout::kRows, kConsumers = Layout::kConsumers;
  static constexpr int kSteps = Layout::kSteps, kSlabDepth = Layout::kSlabDepth;

  // The whole tile `index`, or past those, this block's part of its cluster's tile.
  __device__ Job job_from(int index) const {
    const int slabs = (static_cast<int>(args_.depth) + kSlabDepth - 1) / kSlabDepth;
    if (index < args_.schedule.whole_tiles) return {index, 0, slabs * kSlabDepth};
    const unsigned size = cluster_size(), rank = blockIdx.x % size;
    return {args_.schedule.whole_tiles + static_cast<int>(blockIdx.x / size),
            static_cast<int>(slabs * rank / size) * kSlabDepth,
            static_cast<int>(slabs * (rank + 1) / size) * kSlabDepth};
  }

  __device__ Job job_after(const Job& job) const {
    return is_split(job) ? Job{args_.schedule.tiles, 0, 0} : job_from(job.tile + gridDim.x);
  }

  __device__ bool exists(const Job& job) const { return job.tile < args_.schedule.tiles; }
  __device__ bool is_split(const Job& job) const { return job.tile >= args_.schedule.whole_tiles; }

  __device__ Tile tile_of(const Job& job) const {
    return tile_at<kRows, Layout::kFeatures>(args_, job.tile);
  }

  __device__ uint32_t stages() const { return address_of(shared_) + kPipelineOffset; }
  __device__ uint32_t stage() const { return stages() + x_ring_.stage() * Layout::kStageBytes; }

  __device__ uint32_t slab(bool fine) const {
    return stages() + args_.schedule.stages * Layout::kStageBytes +
           slab_ring_.stage() * Layout::slab_bytes(fine);
  }

  // The tile's feature that is line g of this thread's fragments.
  static __device__ uint32_t feature() {
    return threadIdx.x / 32 * 16 + feature_of_line(threadIdx.x % 32 / 4);
  }

  static __device__ float4 group_of(const float* sums, int group) {
    return {sums[group * 4], sums[group * 4 + 1], sums[group * 4 + 2], sums[group * 4 + 3]};
  }

  // A thread's weights for one round of products, by piece of 32 columns and by line.
  template <int kPieces>
  struct Packed {
    uint4 codes[kPieces][2];
    float scales[kPieces][2];
  };

  template <bool kFine, int kPieces>
  __device__ Packed<kPieces> fetch(int round) const {
    const uint32_t from = slab(kFine);
    Packed<kPieces> packed;
#pragma unroll
    for (int i = 0; i < 2 * kPieces; ++i) {
      const uint32_t line = i % 2, own = feature() ^ line, piece = round * kPieces + i / 2;
      const uint32_t scales = from + Layout::kScalesStart + own * scale_pitch(kSlabDepth, kFine);
      packed.codes[i / 2][line] =
          load_vector((from + codes_offset<kSlabDepth>(own, 0)) ^ piece * 16);
      packed.scales[i / 2][line] = kFine || i < 2 ? load_float(scales + (kFine ? piece : round) * 4)
                                                  : packed.scales[0][line];
    }
    return packed;
  }

  // wgmma fixes the order of the columns, in which a thread has one byte of each word of codes.
  template <int kPieces>
  static __device__ void decode(const PairTable<T>& table, const Packed<kPieces>& packed,
                                uint32_t (&w)[8 * kPieces]) {
#pragma unroll
    for (int i = 0; i < 2 * kPieces; ++i) {
      const SplitScale<T> scale(packed.scales[i / 2][i % 2]);
      const uint4 piece = packed.codes[i / 2][i % 2];
      const uint32_t words[4] = {piece.x, piece.y, piece.z, piece.w};
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const uint32_t pair = table.look_up(words[j], table.selector(threadIdx.x % 4));
        w[i / 2 * 8 + j * 2 + i % 2] = Layout::kScalesSums ? pair : scale.times(pair);
      }
    }
    pin(w);
  }

  // One round's products are in flight while the next round's weights are decoded. Past the end of
  // the depth, both x and the scales are zeros.
  template <bool kFine, Release kSlabRelease>
  __device__ void multiply(const PairTable<T>& table, const Job& job, float (&sums)[kRows / 2]) {
    // A round is a step, unless a step's sums would need two scales.
    constexpr int kPieces = kFine && Layout::kScalesSums ? 1 : 2;
    constexpr int kRounds = kSlabDepth / 32 / kPieces, kRoundsPerStage = kSteps * 2 / kPieces;
    float unscaled[kRows / 2] = {}, pending_scales[2] = {};
    [[maybe_unused]] const auto add_unscaled = [&] {
      pin(unscaled);
#pragma unroll
      for (int i = 0; i < kRows / 2; ++i) sums[i] += unscaled[i] * pending_scales[i % 4 / 2];
    };
    auto& target = Layout::kScalesSums ? unscaled : sums;
    pin(target);
    Ring in_use = x_ring_;
#pragma unroll 1
    for (int k = job.begin; k < job.end; k += kSlabDepth, slab_ring_.advance()) {
      slab_ring_.wait_until_full();
      Packed<kPieces> packed = fetch<kFine, kPieces>(0);
#pragma unroll
      for (int round = 0; round < kRounds; ++round) {
        uint32_t w[8 * kPieces];
        decode(table, packed, w);
        [[maybe_unused]] const float scales[2] = {packed.scales[0][0], packed.scales[0][1]};
        if (round + 1 < kRounds) {
          packed = fetch<kFine, kPieces>(round + 1);
        } else {
          slab_ring_.mark_empty(kSlabRelease);
        }
        if (round % kRoundsPerStage == 0) x_ring_.wait_until_full();
        if constexpr (Layout::kScalesSums) {
          wait_for_products<0>();
          add_unscaled();
          pin(sums);
          pending_scales[0] = scales[0], pending_scales[1] = scales[1];
        }
        // Descriptors take 18 bits of an address, in units of 16 bytes.
        const int column = round % kRoundsPerStage * kPieces * 32;
        const uint32_t x =
            stage() % (1 << 18) / 16 + column / 64 * Layout::kStepBytes / 16 + column % 64 / 8;
        begin_products();
        wgmma<T, !Layout::kScalesSums>(target, w, x);
#pragma unroll
        for (int i = 1; i < 2 * kPieces; ++i) wgmma<T>(target, w + 4 * i, x + i * 2);
        commit_products();
        if constexpr (!Layout::kScalesSums) wait_for_products<1>();
        if (round % kRoundsPerStage == 0) {
          if (round > 0 || k > job.begin) in_use.mark_empty();
          in_use = x_ring_;
        }
        if (round % kRoundsPerStage == kRoundsPerStage - 1) x_ring_.advance();
      }
    }
    wait_for_products<0>();
    if constexpr (Layout::kScalesSums) add_unscaled();
    pin(sums);
    in_use.mark_empty();
  }

  // The blocks take turns to own a group of rows. Each adds up what it is sent, always in the same
  // order, so that results never change. This is every block's last job, so the rings are free.
  __device__ void store_for_cluster(const float (&sums)[kRows / 2], const Output<T>& output) const {
    constexpr int kGroups = kRows / 8, kGroupBytes = kConsumers * sizeof(float4);
    const unsigned size = cluster_size(), rank = blockIdx.x % size;
    auto* received = reinterpret_cast<float4*>(shared_ + kPipelineOffset) + threadIdx.x;
    if (threadIdx.x == 0) {
      expect_bytes(mailbox_, (kGroups + size - 1 - rank) / size * (size - 1) * kGroupBytes);
    }
    sync_cluster();
    unsigned owner = 0;
    float4* to = received + rank * kConsumers;
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      if (owner == rank) {
        *to = group_of(sums, group);
      } else {
        send(owner, mailbox_, address_of(to), group_of(sums, group));
      }
      if (++owner == size) owner = 0, to += size * kConsumers;
    }
    mailbox_.wait_until_full();
    // Groups past the end repeat the first, and reach no result.
    constexpr int kAtOnce = kGroups < 16 ? 1 : 3;
#pragma unroll 1
    for (int first = rank; first < kGroups; first += kAtOnce * size) {
      float4 totals[kAtOnce] = {};
#pragma unroll 2
      for (unsigned block = 0; block < size; ++block) {
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          const int group = first + i * size < kGroups ? first + i * size : first;
          const float4 part = received[(group - rank + block) * kConsumers];
          float4& total = totals[i];
          total = {total.x + part.x, total.y + part.y, total.z + part.z, total.w + part.w};
        }
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) output.store(first + i * size, totals[i]);
    }
  }

  const LinearArgs& args_;
  uint8_t* shared_;
  Ring mailbox_;  // one stage, which fills once, with the sums of a split tile
  Ring slab_ring_;
  Ring x_ring_;
};

#endif

template <class T, class Layout>
__global__ void __launch_bounds__(kHasWgmma ? Layout::kThreads : kAbsentKernelThreads, 1)
    linear_wgmma([[maybe_unused]] const LinearArgs args,
                 [[maybe_unused]] const PKG_GRID_CONSTANT TensorMap codes_map,
                 [[maybe_unused]] const PKG_GRID_CONSTANT TensorMap x_map,
                 [[maybe_unused]] const PKG_GRID_CONSTANT TensorMap scales_map) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  extern __shared__ __align__(1024) uint8_t shared[];
  WgmmaBlock<T, Layout> block(args, shared);
  if (threadIdx.x >= Layout::kConsumers) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Layout::kProducerRegisters));
    const int thread = threadIdx.x - Layout::kConsumers;
    if (thread < Layout::kWeightProducers) {
      block.produce_weights(codes_map, scales_map, thread);
    } else if (thread < Layout::kWeightProducers + 32) {
      block.produce_x(x_map);
    }
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Layout::kConsumerRegisters));
    block.consume();
  }
#endif
}

}  // namespace pkg::detail::cuda
