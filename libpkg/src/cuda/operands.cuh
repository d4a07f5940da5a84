// How the product kernels that take any shape read x and the weights, and write y.
#pragma once

#include "cuda/elements.cuh"

namespace pkg::detail::cuda {

// The first row and the first feature of this thread block's part of y.
struct Corner {
  int64_t row;
  int64_t feature;
};

template <int kRows>
__device__ __forceinline__ Corner corner_of_block(const LinearArgs& args, int features) {
  const auto row_tiles = static_cast<unsigned>((args.rows + kRows - 1) / kRows);
  return {int64_t{blockIdx.x % row_tiles} * kRows, int64_t{blockIdx.x / row_tiles} * features};
}

// A part of y, cut off at y's edges.
struct Tile : Corner {
  int rows;
  int features;
};

// Tiles that run at the same time should share both x and weights in the L2 cache. So they are
// numbered down the rows of a band, then along the features, and then band by band.
template <int kRows, int kFeatures>
__device__ __forceinline__ Tile tile_at(const LinearArgs& args, unsigned index) {
  constexpr unsigned kBand = 2048 / kRows;
  const auto down = static_cast<unsigned>((args.rows + kRows - 1) / kRows);
  const auto across = static_cast<unsigned>((args.features + kFeatures - 1) / kFeatures);
  const unsigned top = index / across / kBand * kBand, height = min(down - top, kBand);
  const unsigned within = index - top * across;
  const int64_t row = int64_t{top + within % height} * kRows;
  const int64_t feature = int64_t{within / height} * kFeatures;
  return {{row, feature},
          static_cast<int>(min(args.rows - row, int64_t{kRows})),
          static_cast<int>(min(args.features - feature, int64_t{kFeatures}))};
}

__device__ __forceinline__ void share_table(pkg_format format, float* table) {
  if (threadIdx.x < 16) table[threadIdx.x] = kTables[format].values[threadIdx.x];
  __syncthreads();
}

// Eight weights that share a word of codes and a scale, as they do in an aligned problem.
struct Octet {
  uint32_t codes;
  float scale;

  __device__ void decode(const float* table, float* w) const {
#pragma unroll
    for (int i = 0; i < 8; ++i) w[i] = table[(codes >> nibble_shift(i)) & 15] * scale;
  }
};

// Weights [k, k + 8) of one feature, or zeros past the end of the row.
__device__ __forceinline__ Octet load_octet(const LinearArgs& args, int64_t feature, int64_t k) {
  const Weights& weights = args.weights;
  const int64_t index = min(feature, args.features - 1) * args.depth + k;
  if (k >= args.depth) return {};
  return {__ldg(reinterpret_cast<const uint32_t*>(weights.codes) + (index >> 3)),
          __ldg(weights.scales + (index >> weights.block_shift))};
}

// The same, decoded, for any problem.
__device__ __forceinline__ void load_weights(const LinearArgs& args, bool aligned,
                                             const float* table, int64_t feature, int64_t k,
                                             float* w) {
  if (aligned) return load_octet(args, feature, k).decode(table, w);
  const Weights& weights = args.weights;
  const int64_t index = min(feature, args.features - 1) * args.depth + k;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    w[i] = 0;
    if (k + i < args.depth) {
      w[i] = table[code_at(weights.codes, index + i)] *
             weights.scales[(index + i) >> weights.block_shift];
    }
  }
}

// 16 bytes of one row of x from column k, with zeros past the end of the row.
template <class T>
__device__ __forceinline__ uint4 load_x_vector(const LinearArgs& args, bool aligned, int64_t row,
                                               int64_t k) {
  const T* x = static_cast<const T*>(args.x) + min(row, args.rows - 1) * args.depth;
  if (!aligned) return gather_vector<T>(x, k, args.depth);
  return k < args.depth ? __ldg(reinterpret_cast<const uint4*>(x + k)) : uint4{};
}

// Columns [k, k + 8) of one row of x. The type is data, to spare the compiler three instantiations.
__device__ __forceinline__ void load_x(const LinearArgs& args, bool aligned, int64_t row, int64_t k,
                                       float* v) {
  if (args.dtype == PKG_FLOAT32) {
    unpack_vector<float>(load_x_vector<float>(args, aligned, row, k), v);
    unpack_vector<float>(load_x_vector<float>(args, aligned, row, k + 4), v + 4);
    return;
  }
  const uint4 bits = load_x_vector<Half>(args, aligned, row, k);
  if (args.dtype == PKG_FLOAT16) {
    unpack_vector<Half>(bits, v);
  } else {
    unpack_vector<Bfloat>(bits, v);
  }
}

// Adds the bias and rounds once. Positions outside y are ignored.
template <class T>
__device__ __forceinline__ void store_y(const LinearArgs& args, int64_t row, int64_t feature,
                                        float sum) {
  if (row >= args.rows || feature >= args.features) return;
  if (args.bias != nullptr) sum += load_element<T>(args.bias, feature);
  store_element<T>(args.y, row * args.features + feature, sum);
}

__device__ __forceinline__ void store_y_of_any_type(const LinearArgs& args, int64_t row,
                                                    int64_t feature, float sum) {
  if (args.dtype == PKG_FLOAT32) {
    store_y<float>(args, row, feature, sum);
  } else if (args.dtype == PKG_FLOAT16) {
    store_y<Half>(args, row, feature, sum);
  } else {
    store_y<Bfloat>(args, row, feature, sum);
  }
}

}  // namespace pkg::detail::cuda
