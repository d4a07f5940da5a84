// Shared memory, and the ring of stages through which producer warps feed consumer warps.
// Needs sm_80.
#pragma once

#include <cstdint>

namespace pkg::detail::cuda {

constexpr int kMaxStages = 6;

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

// Four matrices of 8 lines x 16 bytes. Each lane names one line, and gets 4 bytes of each matrix.
__device__ __forceinline__ uint4 load_matrices(uint32_t address) {
  uint4 v;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "r"(address));
  return v;
}

// Waits for the consumers, which are the first `threads` threads of the block.
__device__ __forceinline__ void sync_consumers(int threads) {
  asm volatile("bar.sync 1, %0;" ::"r"(threads) : "memory");
}

// How consumers tell producers that a stage is empty.
enum class Release {
  // Every thread arrives at a barrier in shared memory. compute-sanitizer can follow only this
  // order, so it is the one for stages that threads write to.
  kByThread,
  // A warp arrives at a hardware barrier at once, which is much faster.
  kByWarp,
};

// A position in a ring. Each stage has two barriers: "full" and, after it, "empty".
class Ring {
 public:
  // A block's stages are numbered from 0 to at most 13, and this ring's start at `first`.
  __device__ Ring(const uint8_t* shared, int first, int stages, Release release, int consumers,
                  int producers)
      : barriers_(address_of(shared)),
        first_(first),
        stages_(stages),
        release_(release),
        consumers_(consumers),
        producers_(producers) {}

  // Every thread of the block calls this, and then __syncthreads. `arrivals` make a stage full.
  __device__ void set_up(int arrivals) const {
    if (static_cast<int>(threadIdx.x) < 2 * stages_) {
      asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(full_barrier() + 8 * threadIdx.x),
                   "r"(threadIdx.x % 2 ? consumers_ : arrivals)
                   : "memory");
    }
  }

  __device__ int stage() const { return stage_; }
  __device__ uint32_t full_barrier() const { return barriers_ + 16 * (first_ + stage_); }

  __device__ void advance() {
    if (++stage_ == stages_) {
      stage_ = 0;
      ++laps_;
    }
  }

  // Takes effect when this thread's copies so far have landed.
  __device__ void mark_full() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(full_barrier())
                 : "memory");
  }

  __device__ void wait_until_full() const { wait(full_barrier(), laps_); }

  // Every consumer thread calls this, for every stage that was filled.
  __device__ void mark_empty() const { mark_empty(release_); }

  // The same without a branch, for a caller that knows the ring's kind of release.
  __device__ void mark_empty(Release release) const {
    if (release == Release::kByWarp) {
      asm volatile("bar.arrive %0, %1;" ::"r"(hardware_barrier()), "r"(consumers_ + producers_)
                   : "memory");
    } else {
      asm volatile(
          "{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(full_barrier() + 8)
          : "memory");
    }
  }

  // Every producer thread calls this.
  __device__ void wait_until_empty() const {
    if (laps_ == 0) return;
    if (release_ == Release::kByThread) return wait(full_barrier() + 8, laps_ - 1);
    __syncwarp();
    asm volatile("bar.sync %0, %1;" ::"r"(hardware_barrier()), "r"(consumers_ + producers_)
                 : "memory");
  }

  // Producers call this last, so that no copy or barrier is left waiting for them.
  __device__ void drain() {
    asm volatile("cp.async.wait_all;" ::: "memory");
    if (release_ == Release::kByThread) return;
#pragma unroll 1
    for (int i = 0; i < stages_; ++i, advance()) wait_until_empty();
  }

 private:
  // __syncthreads and sync_consumers have the first two.
  __device__ int hardware_barrier() const { return 2 + first_ + stage_; }

  static __device__ void wait(uint32_t barrier, uint32_t lap) {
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
          : "r"(barrier), "r"(lap % 2)
          : "memory");
    } while (!done);
  }

  uint32_t barriers_;
  int first_;
  int stages_;
  Release release_;
  int consumers_;
  int producers_;
  int stage_ = 0;
  uint32_t laps_ = 0;
};

#endif

}  // namespace pkg::detail::cuda
