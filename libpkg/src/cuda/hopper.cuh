// The instructions that only sm_90a has, or that only its kernel uses: wgmma, the copy engine
// (TMA), and clusters of blocks.
#pragma once

#include <type_traits>

#include "cuda/elements.cuh"
#include "cuda/ring.cuh"

namespace pkg::detail::cuda {

#if !defined(__CUDA_ARCH__) || defined(__CUDA_ARCH_FEAT_SM90_ALL)
constexpr bool kHasWgmma = true;
#else
constexpr bool kHasWgmma = false;
#endif

// The copy engine reads a tensor map where the launch put it.
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 700
#define PKG_GRID_CONSTANT __grid_constant__
#else
#define PKG_GRID_CONSTANT
#endif

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)

#define PKG_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define PKG_NAMES_32 \
  PKG_NAMES_16       \
  ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define PKG_NAMES_64                                                                        \
  PKG_NAMES_32                                                                              \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, " \
  "%49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define PKG_NAMES_128                                                                        \
  PKG_NAMES_64                                                                               \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, "  \
  "%81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, "    \
  "%98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, " \
  "%113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define PKG_SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define PKG_SUMS_8(i) PKG_SUMS_4(i), PKG_SUMS_4(i + 4)
#define PKG_SUMS_16(i) PKG_SUMS_8(i), PKG_SUMS_8(i + 8)
#define PKG_SUMS_32(i) PKG_SUMS_16(i), PKG_SUMS_16(i + 16)
#define PKG_SUMS_64(i) PKG_SUMS_32(i), PKG_SUMS_32(i + 32)
#define PKG_SUMS_128(i) PKG_SUMS_64(i), PKG_SUMS_64(i + 64)
#define PKG_WGMMA_OF(type, rows, count, inputs)                                   \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #rows "k16.f32." type "." type \
               " {" PKG_NAMES_##count "}, " inputs ", 1, 1, 0;"                   \
               : PKG_SUMS_##count(0)                                              \
               : "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "l"(descriptor), "n"(int{kAdd}))
#define PKG_WGMMA(rows, count, inputs)                        \
  if constexpr (kCount == count && std::is_same_v<T, Half>) { \
    PKG_WGMMA_OF("f16", rows, count, inputs);                 \
  } else if constexpr (kCount == count) {                     \
    PKG_WGMMA_OF("bf16", rows, count, inputs);                \
  }

// sums += w (64 x 16, in registers) * x (16 columns of 2 kCount rows, with the 128-byte swizzle).
// `x` is an address in units of 16 bytes. Without kAdd, the product replaces the sums.
template <class T, bool kAdd = true, int kCount>
__device__ __forceinline__ void wgmma(float (&sums)[kCount], const uint32_t* w, uint32_t x) {
  // Swizzle mode 1, and 1024 bytes from each 8 rows to the next.
  const uint64_t descriptor = uint64_t{1} << 62 | uint64_t{1024 / 16} << 32 | x;
  PKG_WGMMA(32, 16, "{%16, %17, %18, %19}, %20, %21")
  PKG_WGMMA(64, 32, "{%32, %33, %34, %35}, %36, %37")
  PKG_WGMMA(128, 64, "{%64, %65, %66, %67}, %68, %69")
  PKG_WGMMA(256, 128, "{%128, %129, %130, %131}, %132, %133")
}

// Keeps the compiler from moving its own use of these registers across this point.
template <int kCount>
__device__ __forceinline__ void pin(float (&values)[kCount]) {
#pragma unroll
  for (float& value : values) asm volatile("" : "+f"(value)::"memory");
}

template <int kCount>
__device__ __forceinline__ void pin(uint32_t (&words)[kCount]) {
#pragma unroll
  for (uint32_t& word : words) asm volatile("" : "+r"(word)::"memory");
}

__device__ __forceinline__ void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until at most kPending of the committed groups of products are unfinished.
template <int kPending>
__device__ __forceinline__ void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// One arrival at the stage's "full" barrier, which then also waits for `bytes` from copy_box.
__device__ __forceinline__ void expect_bytes(const Ring& ring, uint32_t bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(ring.full_barrier()),
               "r"(bytes)
               : "memory");
}

#define PKG_COPY_BOX "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"

// Copies one box of a matrix, with zeros for what lies beyond its edges.
__device__ __forceinline__ void copy_box(const Ring& ring, uint32_t to, const TensorMap& map,
                                         int line, int column) {
  asm volatile(PKG_COPY_BOX " [%0], [%1, {%2, %3}], [%4];" ::"r"(to), "l"(&map), "r"(column),
               "r"(line), "r"(ring.full_barrier())
               : "memory");
}

// The same for what is read only once, and so should be the first to leave the L2 cache.
__device__ __forceinline__ void stream_box(const Ring& ring, uint32_t to, const TensorMap& map,
                                           int line, int column) {
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  asm volatile(PKG_COPY_BOX ".L2::cache_hint [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(to), "l"(&map),
               "r"(column), "r"(line), "r"(ring.full_barrier()), "l"(policy)
               : "memory");
}

// Orders this thread's writes to shared memory before the copy engine's later ones.
__device__ __forceinline__ void fence_for_copy_engine() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ __forceinline__ void prefetch_box(const TensorMap& map, int line, int column) {
  asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {%1, %2}];" ::"l"(&map),
               "r"(column), "r"(line)
               : "memory");
}

__device__ __forceinline__ void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

__device__ __forceinline__ int cluster_size() {
  int size;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(size));
  return size;
}

// Waits for every thread of the cluster that has not exited.
__device__ __forceinline__ void sync_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::
                   : "memory");
}

// Writes to the shared memory of the cluster's block `rank`, where it counts as expected bytes.
__device__ __forceinline__ void send(int rank, const Ring& ring, uint32_t address, float4 v) {
  asm volatile(
      "{ .reg .b32 to, barrier;"
      "  mapa.shared::cluster.u32 to, %1, %0; mapa.shared::cluster.u32 barrier, %2, %0;"
      "  st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32"
      "  [to], {%3, %4, %5, %6}, [barrier]; }" ::"r"(rank),
      "r"(address), "r"(ring.full_barrier()), "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w)
      : "memory");
}

#endif

}  // namespace pkg::detail::cuda
