// What the two fast product kernels share. Producer warps copy the checkpoint's bytes into a ring
// in shared memory, while consumer warps turn them into tensor-core fragments. Needs sm_80.
#pragma once

#include "cuda/operands.cuh"

namespace pkg::detail::cuda {

// Shared memory holds the ring's barriers, the table of code pairs, and then the ring.
constexpr int kMaxStages = 8;
constexpr int kPairTableOffset = 1024;
constexpr int kPipelineOffset = kPairTableOffset + 256 * 32 * 4;

// A stage keeps one scale for each 64 weights, or for each 32 if blocks are that small. An odd
// multiple of 16 bytes per feature puts neighbours in different banks.
__host__ __device__ constexpr int scale_pitch(int depth) { return depth / 8 + 16; }

#if __CUDA_ARCH__ >= 800

// Shared memory is addressed by 32-bit numbers throughout.
__device__ __forceinline__ uint32_t address_of(const void* shared) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(shared));
}

__device__ __forceinline__ uint32_t load_word(uint32_t address) {
  uint32_t word;
  asm volatile("ld.shared.b32 %0, [%1];" : "=r"(word) : "r"(address));
  return word;
}

__device__ __forceinline__ float load_float(uint32_t address) {
  return __uint_as_float(load_word(address));
}

__device__ __forceinline__ uint4 load_vector(uint32_t address) {
  uint4 v;
  asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "r"(address));
  return v;
}

// Of each 16 features, a stage holds the even ones' scales and then the odd ones'.
__device__ __forceinline__ uint32_t scale_line(uint32_t feature) {
  return feature / 16 * 16 + feature % 2 * 8 + feature % 16 / 2;
}

// A position in the ring. Each stage has two barriers: "full" and, after it, "empty".
class Ring {
 public:
  __device__ Ring(uint32_t barriers, int stages) : barriers_(barriers), stages_(stages) {}

  // Every thread of the block calls this.
  __device__ void set_up(int producer_threads, int consumer_threads) const {
    if (static_cast<int>(threadIdx.x) < 2 * stages_) {
      asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barriers_ + 8 * threadIdx.x),
                   "r"(threadIdx.x % 2 ? consumer_threads : producer_threads)
                   : "memory");
    }
    __syncthreads();
  }

  __device__ int stage() const { return stage_; }

  __device__ void advance() {
    if (++stage_ == stages_) {
      stage_ = 0;
      lap_ ^= 1;
    }
  }

  __device__ void wait_until_full() const { wait(full(), lap_); }
  __device__ void wait_until_empty() const { wait(full() + 8, lap_ ^ 1); }

  // Takes effect when this thread's copies so far have landed.
  __device__ void mark_full() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(full()) : "memory");
  }

  // Every consumer thread arrives, not one for each warp, so that racecheck can follow the order.
  __device__ void mark_empty() const {
    asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(full() + 8)
                 : "memory");
  }

 private:
  __device__ uint32_t full() const { return barriers_ + 16 * stage_; }

  static __device__ void wait(uint32_t barrier, uint32_t parity) {
    uint32_t done;
    do {
      asm volatile(
#if __CUDA_ARCH__ >= 900
          "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
#else
          "{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2;"
          "  @!p nanosleep.u32 20; selp.b32 %0, 1, 0, p; }"
#endif
          : "=r"(done)
          : "r"(barrier), "r"(parity)
          : "memory");
    } while (!done);
  }

  uint32_t barriers_;
  int stages_;
  int stage_ = 0;
  uint32_t lap_ = 0;
};

// A producer thread's part in copying `lines` lines of kDepth columns, starting at column k. What
// lies beyond the arrays is neither copied nor used.
template <int kThreads>
class Producer {
 public:
  __device__ Producer(const LinearArgs& args, int thread) : args_(args), thread_(thread) {}

  // 16-byte piece p of feature f goes to place p ^ (f / 2 % 8) of its line.
  template <int kDepth, int kMaxLines>
  __device__ void copy_codes(uint32_t to, int64_t feature, int lines, uint32_t k) const {
    const uint8_t* from = args_.weights.codes + (feature * args_.depth + k) / 2;
    copy_lines<kDepth / 32, kMaxLines>(
        from, depth() / 2, lines, (depth() - k) / 32, [to](uint32_t line, uint32_t piece) {
          return to + line * (kDepth / 2) + (piece ^ (line / 2 % 8)) * 16;
        });
  }

  // Piece p of row r goes to place p ^ (r * kSwizzle % 8) of its line.
  template <int kDepth, int kMaxLines, int kSwizzle>
  __device__ void copy_x(uint32_t to, int64_t row, int lines, uint32_t k) const {
    const auto* from = static_cast<const uint8_t*>(args_.x) + (row * args_.depth + k) * 2;
    copy_lines<kDepth / 8, kMaxLines>(
        from, depth() * 2, lines, (depth() - k) / 8, [to](uint32_t line, uint32_t piece) {
          return to + line * (kDepth * 2) + (piece ^ (line * kSwizzle % 8)) * 16;
        });
  }

  template <int kDepth, int kMaxLines>
  __device__ void copy_scales(uint32_t to, int64_t feature, int lines, uint32_t k) const {
    const Weights& weights = args_.weights;
    const uint64_t first = feature * args_.depth + k;
    if (weights.block_shift == 6 && depth() % 256 == 0 &&
        reinterpret_cast<uintptr_t>(weights.scales) % 16 == 0) {
      return copy_lines<kDepth / 256, kMaxLines>(
          reinterpret_cast<const uint8_t*>(weights.scales + first / 64), depth() / 16, lines,
          (depth() - k) / 256, [to](uint32_t line, uint32_t piece) {
            return to + scale_line(line) * scale_pitch(kDepth) + piece * 16;
          });
    }
    // One scale at a time, which suits every block size, and blocks that run across rows.
    const uint32_t fine = weights.block_shift == 5;
    const uint32_t piece = thread_ & ((kDepth / 64 << fine) - 1), column = piece * 64 >> fine;
    if (k + column >= depth()) return;
#pragma unroll 1
    for (uint32_t line = thread_ / (kDepth / 64) >> fine; static_cast<int>(line) < lines;
         line += kThreads / (kDepth / 64) >> fine) {
      const uint64_t index = (first + line * depth() + column) >> (weights.block_shift & 31);
      asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], 4;" ::"r"(
                       to + scale_line(line) * scale_pitch(kDepth) + piece * 4),
                   "l"(weights.scales + index)
                   : "memory");
    }
  }

  static __device__ void drain() { asm volatile("cp.async.wait_all;" ::: "memory"); }

 private:
  __device__ uint32_t depth() const { return static_cast<uint32_t>(args_.depth); }

  // `place` maps a line and a piece to shared memory. Its pattern repeats every 16 lines.
  template <int kPieces, int kMaxLines, class Place>
  __device__ void copy_lines(const uint8_t* from, uint32_t pitch, int lines, uint32_t pieces,
                             Place place) const {
    const uint32_t piece = thread_ % kPieces, line = thread_ / kPieces;
    const int left = piece < pieces ? lines - static_cast<int>(line) : 0;
    const uint32_t period = place(16, 0) - place(0, 0);
#pragma unroll
    for (int i = 0; i < kMaxLines; i += kThreads / kPieces) {
      asm volatile(
          "{ .reg .pred p; setp.lt.s32 p, %2, %3;"
          "  @p cp.async.cg.shared.global.L2::128B [%0], [%1], 16; }" ::"r"(
              place(line + i % 16, piece) + i / 16 * period),
          "l"(from + ((line + i) * pitch + piece * 16)), "r"(i), "r"(left)
          : "memory");
    }
  }

  const LinearArgs& args_;
  uint32_t thread_;
};

// Waits for the consumers, which are the first `threads` threads of the block.
__device__ __forceinline__ void sync_consumers(int threads) {
  asm volatile("bar.sync 1, %0;" ::"r"(threads) : "memory");
}

// Maps a byte of codes to its two table entries, as one register of a fragment. Each lane has a
// copy in a bank of its own, so look-ups never conflict.
template <class T>
class PairTable {
 public:
  // Every consumer calls this. `entry` is the format's table entry for the lane, modulo 16.
  __device__ PairTable(uint8_t* shared, float entry, int threads)
      : own_(address_of(shared) + kPairTableOffset + threadIdx.x % 32 * 4) {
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

#endif

}  // namespace pkg::detail::cuda
