#include "cuda/plan.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <limits>

#include "cuda/gpu.hpp"
#include "format/sizes.hpp"

namespace pkg::detail::cuda {
namespace {

bool has_tensor_cores(const Gpu& gpu, pkg_dtype dtype) {
  return dtype != PKG_FLOAT32 && gpu.path >= (dtype == PKG_FLOAT16 ? Path::kWmma : Path::kMma);
}

// The pipelined kernels count rows, features and tiles in 32 bits.
bool is_pipelined(const Gpu& gpu, const LinearShape& shape) {
  return gpu.path >= Path::kMma && shape.dtype != PKG_FLOAT32 && shape.in_features > 0 &&
         shape.in_features % 64 == 0 && shape.in_features <= kMaxPipelinedDepth &&
         std::max(shape.rows, shape.out_features) <= 1 << 30 &&
         shape.rows * shape.out_features <= int64_t{1} << 40;
}

// cuBLAS is fast only on rows that are aligned to 16 bytes, and some versions count in 32 bits.
bool suits_cublas(const LinearShape& shape) {
  const int64_t per_vector = 16 / size_of(shape.dtype);
  return shape.rows > 32 && shape.in_features > 0 && shape.in_features % per_vector == 0 &&
         shape.out_features % per_vector == 0 &&
         std::max({shape.rows, shape.out_features, shape.in_features}) <= INT32_MAX;
}

int64_t tiles_of(const LinearKernel& kernel, const LinearShape& shape) {
  return divide_up(shape.rows, kernel.rows) * divide_up(shape.out_features, kernel.features);
}

Plan plan_of(const LinearKernel& kernel, int64_t blocks) {
  Plan plan;
  plan.launch = {kernel.function, kernel.threads, kernel.shared_bytes, blocks};
  plan.schedule.features = kernel.features;
  plan.schedule.stages = kernel.stages;
  plan.codes_box = kernel.codes_box;
  plan.x_box = kernel.x_box;
  return plan;
}

// The estimates below are microseconds, fitted to an H100. They only rank the choices, so on other
// GPUs it is their ratios that must hold. A step is 64 columns of a tile.
struct Choice {
  Plan plan;
  double time;
};

double count(int64_t number) { return static_cast<double>(number); }

Choice with_mma(const Gpu& gpu, const LinearShape& shape) {
  const int64_t row_tiles = divide_up(shape.rows, 32),
                fragments = divide_up(shape.out_features, 16);
  const int64_t shares = std::clamp<int64_t>(gpu.processors / row_tiles, 1, fragments);
  const int64_t share = divide_up(fragments, shares) * 16;
  const LinearKernel kernel = mma_kernel(shape, share, gpu.shared_bytes, gpu.path == Path::kWgmma);
  Plan plan = plan_of(kernel, row_tiles);
  plan.launch.layers = static_cast<int>(shares);
  plan.schedule.fragments = static_cast<int>(fragments / shares);
  plan.schedule.larger_shares = static_cast<int>(fragments % shares);
  const double step_time = 0.0023 * count(share) + 0.03 * count(divide_up(share, kernel.features));
  return {plan, count(divide_up(row_tiles, gpu.processors)) *
                    (3 + step_time * count(shape.in_features / 64))};
}

Choice with_mma_tiled(const Gpu& gpu, const LinearShape& shape) {
  const LinearKernel kernel = mma_tiled_kernel(shape);
  const int64_t tiles = tiles_of(kernel, shape);
  Plan plan = plan_of(kernel, std::min<int64_t>(tiles, gpu.processors));
  plan.schedule.tiles = static_cast<int>(tiles);
  return {plan,
          3 + count(divide_up(tiles, gpu.processors)) * (2 + 0.7 * count(shape.in_features / 64))};
}

// Blocks take whole tiles while there is one for each. Then each cluster takes one of the rest.
void consider_wgmma(const Gpu& gpu, const LinearShape& shape, int tile, int32_t device,
                    Choice& best) {
  const LinearKernel kernel = wgmma_kernel(shape, tile);
  const int64_t tiles = tiles_of(kernel, shape), slabs = divide_up(shape.in_features, 256);
  const double store_time = kernel.rows * kernel.features * 1.35e-4;
  for (int size = 1; size <= std::min<int64_t>(kMaxClusterSize, slabs); ++size) {
    const int64_t clusters = size == 1 ? gpu.processors : clusters_at_once(size, device);
    if (clusters == 0) continue;
    const int64_t blocks = clusters * size, split = size == 1 ? 0 : tiles % blocks;
    if (size > 1 && (split == 0 || split > clusters)) continue;
    const double slab_time = 4 * kWgmmaTiles[tile].step_time;
    double time =
        2 + count(divide_up(tiles - split, blocks)) * (count(slabs) * slab_time + store_time);
    if (size > 1) time += count(divide_up(slabs, size)) * slab_time + 0.34 * size + store_time;
    if (time >= best.time) continue;
    best = {plan_of(kernel, std::min(blocks, tiles * size)), time};
    best.plan.launch.cluster_size = size;
    best.plan.schedule.tiles = static_cast<int>(tiles);
    best.plan.schedule.whole_tiles = static_cast<int>(tiles - split);
  }
}

double estimate_cublas(const Gpu& gpu, const LinearShape& shape) {
  const double weights = count(shape.out_features * shape.in_features);
  return 5 +
         weights / gpu.processors * (1.15e-4 + count(std::max<int64_t>(shape.rows, 256)) * 3.65e-7);
}

// Needs a pipelined shape.
Choice fastest(const Gpu& gpu, const LinearShape& shape, int32_t device) {
  Choice best = with_mma(gpu, shape);
  if (shape.rows <= 16 || shape.out_features % 2 != 0) return best;
  if (gpu.path == Path::kMma) {
    const Choice tiled = with_mma_tiled(gpu, shape);
    return tiled.time < best.time ? tiled : best;
  }
  if (gpu.insists_on_wgmma) best.time = std::numeric_limits<double>::infinity();
  for (int tile = 0; tile < static_cast<int>(std::size(kWgmmaTiles)); ++tile) {
    consider_wgmma(gpu, shape, tile, device, best);
  }
  if (gpu.insists_on_wgmma) best.time = 0;
  return best;
}

Plan make_plan(const LinearShape& shape, bool aligned, int32_t device) {
  const Gpu& gpu = gpu_of(device);
  Plan plan;
  if (aligned && is_pipelined(gpu, shape)) {
    const Choice choice = fastest(gpu, shape, device);
    plan = choice.plan;
    plan.launch.overlaps = gpu.overlaps;
    plan.prefers_cublas = estimate_cublas(gpu, shape) < choice.time;
  } else {
    const bool tensor_cores = has_tensor_cores(gpu, shape.dtype);
    const LinearKernel kernel = tensor_cores && shape.rows > 4 ? wmma_kernel(shape.dtype)
                                : shape.rows <= (aligned ? 24 : 4)
                                    ? vector_kernel(shape.rows, aligned)
                                    : tiled_kernel();
    plan = plan_of(kernel, tiles_of(kernel, shape));
    // cuBLAS has bfloat16 only on tensor cores.
    plan.prefers_cublas = tensor_cores ? shape.rows > 64 : shape.dtype != PKG_BFLOAT16;
  }
  plan.prefers_cublas = plan.prefers_cublas && gpu.allows_cublas && suits_cublas(shape);
  allow_shared_memory(plan.launch);
  return plan;
}

}  // namespace

const Plan& plan_for(const LinearShape& shape, bool aligned, int32_t device) {
  // A model repeats a few shapes. Plain arrays have no destructor to outlive a DLL.
  using Key = std::array<int64_t, 7>;
  constexpr size_t kKept = 16;
  thread_local Key keys[kKept];  // No product has zero rows, so none matches an unused key.
  thread_local Plan plans[kKept];
  thread_local size_t made = 0;
  const Key key = {
      shape.rows, shape.out_features, shape.in_features, shape.block_size, shape.dtype, aligned,
      device};
  const Key* found = std::find(std::begin(keys), std::end(keys), key);
  if (found != std::end(keys)) return plans[found - keys];
  const size_t oldest = made++ % kKept;
  plans[oldest] = make_plan(shape, aligned, device);
  keys[oldest] = key;
  return plans[oldest];
}

}  // namespace pkg::detail::cuda
