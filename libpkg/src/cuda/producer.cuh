// How producer warps copy x and the checkpoint's bytes into shared memory. Needs sm_80.
#pragma once

#include "cuda/operands.cuh"
#include "cuda/ring.cuh"

namespace pkg::detail::cuda {

// Shared memory keeps one scale for each 64 weights, or for each 32 if blocks are that small
// (`fine`). This many bytes from one feature's to the next put eight features in different banks.
__host__ __device__ constexpr int scale_pitch(int depth, bool fine) {
  const int bytes = depth / (fine ? 8 : 16);
  return bytes > 16 ? bytes + 16 : bytes;
}

#if __CUDA_ARCH__ >= 800

__device__ __forceinline__ bool has_fine_scales(const LinearArgs& args) {
  return args.weights.block_shift == 5;
}

// Where a feature's 16-byte piece of codes lies, so that eight lines of a fragment are in different
// banks. These are the copy engine's layouts: each 16 features form boxes up to 128 bytes wide.
template <int kDepth>
__device__ __forceinline__ uint32_t codes_offset(uint32_t feature, uint32_t piece) {
  if constexpr (kDepth == 128) return feature * 64 + (piece ^ (feature / 2 % 4)) * 16;
  const uint32_t box = feature / 16 * (kDepth / 256) + piece / 8;
  return box * 2048 + feature % 16 * 128 + (piece ^ feature) % 8 * 16;
}

// The same for a row of x, of which four lanes read four neighbouring pieces.
template <int kDepth>
__device__ __forceinline__ uint32_t x_offset(uint32_t row, uint32_t piece) {
  return row * (kDepth * 2) + (piece ^ (row % 2 * 4)) * 16;
}

__device__ __forceinline__ void copy_vector(uint32_t to, const void* from) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(to), "l"(from)
               : "memory");
}

// Writes a zero unless `exists`.
__device__ __forceinline__ void copy_float(uint32_t to, const float* from, bool exists) {
  asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], 4, %2;" ::"r"(to), "l"(from),
               "r"(exists ? 4 : 0)
               : "memory");
}

// A producer thread's part in copying `lines` lines of kDepth columns, starting at column k. What
// lies beyond the arrays is not copied, except that single scales past a line's end become zeros.
template <int kThreads>
class Producer {
 public:
  __device__ Producer(const LinearArgs& args, int thread) : args_(args), thread_(thread) {}

  template <int kDepth, int kMaxLines>
  __device__ void copy_codes(uint32_t to, int64_t feature, int lines, uint32_t k) const {
    const uint8_t* from = args_.weights.codes + (feature * args_.depth + k) / 2;
    copy_lines<kDepth / 32, kMaxLines>(
        from, depth() / 2, lines, (depth() - k) / 32,
        [to](uint32_t line, uint32_t piece) { return to + codes_offset<kDepth>(line, piece); });
  }

  template <int kDepth, int kMaxLines>
  __device__ void copy_x(uint32_t to, int64_t row, int lines, uint32_t k) const {
    const auto* from = static_cast<const uint8_t*>(args_.x) + (row * args_.depth + k) * 2;
    copy_lines<kDepth / 8, kMaxLines>(
        from, depth() * 2, lines, (depth() - k) / 8,
        [to](uint32_t line, uint32_t piece) { return to + x_offset<kDepth>(line, piece); });
  }

  template <int kDepth, int kMaxLines>
  __device__ void copy_scales(uint32_t to, int64_t feature, int lines, uint32_t k) const {
    if (!args_.scales_in_rows) return copy_single_scales<kDepth>(to, feature, lines, k);
    const float* from = args_.weights.scales + (feature * args_.depth + k) / 64;
    copy_lines<kDepth / 256, kMaxLines>(reinterpret_cast<const uint8_t*>(from), depth() / 16, lines,
                                        (depth() - k) / 256, [to](uint32_t line, uint32_t piece) {
                                          return to + line * scale_pitch(kDepth, false) +
                                                 piece * 16;
                                        });
  }

  // One scale at a time, which suits every block size, and blocks that run across rows.
  template <int kDepth>
  __device__ void copy_single_scales(uint32_t to, int64_t feature, int lines, uint32_t k) const {
    const Weights& weights = args_.weights;
    const uint64_t first = feature * args_.depth + k;
    const uint32_t fine = has_fine_scales(args_), pitch = scale_pitch(kDepth, fine);
    const uint32_t piece = thread_ & ((kDepth / 64 << fine) - 1), column = piece * 64 >> fine;
    const bool inside = k + column < depth();
#pragma unroll 1
    for (uint32_t line = thread_ / (kDepth / 64) >> fine; static_cast<int>(line) < lines;
         line += kThreads / (kDepth / 64) >> fine) {
      const uint64_t index =
          (first + line * depth() + (inside ? column : 0)) >> (weights.block_shift & 31);
      copy_float(to + line * pitch + piece * 4, weights.scales + index, inside);
    }
  }

 private:
  __device__ uint32_t depth() const { return static_cast<uint32_t>(args_.depth); }

  // `place` maps a line and a piece to shared memory. Its pattern repeats every 16 lines.
  template <int kPieces, int kMaxLines, class Place>
  __device__ void copy_lines(const uint8_t* from, uint32_t pitch, int lines, uint32_t pieces,
                             Place place) const {
    static_assert(kPieces <= kThreads);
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

#endif

}  // namespace pkg::detail::cuda
