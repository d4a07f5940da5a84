// pkg.h for C++17: failures throw, and weights in host memory own their buffers.
//
// For GPU buffers, or any others of your own, see pkg::raw.
#ifndef PKG_PKG_HPP
#define PKG_PKG_HPP

#include <pkg/pkg.h>

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace pkg {

class Error : public std::runtime_error {
 public:
  Error(pkg_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  pkg_status status() const noexcept { return status_; }

 private:
  pkg_status status_;
};

// Throws Error, with the library's message, unless a call succeeded.
inline void check(pkg_status status) {
  if (status != PKG_OK) throw Error(status, pkg_last_error());
}

enum class Format : pkg_format { nf4 = PKG_NF4, fp4 = PKG_FP4 };

enum class DType : pkg_dtype {
  float32 = PKG_FLOAT32,
  float16 = PKG_FLOAT16,
  bfloat16 = PKG_BFLOAT16
};

// The bits of 16-bit values, for which C++17 has no type.
enum class Float16 : std::uint16_t {};
enum class BFloat16 : std::uint16_t {};

namespace impl {

constexpr DType dtype_of(const float*) { return DType::float32; }
constexpr DType dtype_of(const Float16*) { return DType::float16; }
constexpr DType dtype_of(const BFloat16*) { return DType::bfloat16; }

// Keeps an argument out of deduction, so that it may be nullptr.
template <class T>
struct Exactly {
  using type = T;
};

inline std::int64_t area(std::int64_t rows, std::int64_t cols) {
  if (rows < 0 || cols < 0 || (cols != 0 && rows > INT64_MAX / cols)) {
    throw Error(PKG_ERROR_INVALID_ARGUMENT, "no matrix can have the shape " + std::to_string(rows) +
                                                " x " + std::to_string(cols));
  }
  return rows * cols;
}

struct Sizes {
  std::size_t codes, scales;
};

inline Sizes sizes(std::int64_t count, std::int64_t block_size) {
  std::int64_t codes = 0, scales = 0;
  check(pkg_quantized_size(count, block_size, &codes, &scales));
  return {static_cast<std::size_t>(codes), static_cast<std::size_t>(scales)};
}

}  // namespace impl

inline std::string_view version() noexcept { return pkg_version(); }
inline std::string_view variant() noexcept { return pkg_variant(); }

inline std::string_view cpu_path() {
  const char* name = nullptr;
  check(pkg_cpu_path(&name));
  return name;
}

inline int cpu_threads() {
  std::int32_t count = 0;
  check(pkg_cpu_threads(&count));
  return count;
}

inline void set_cpu_threads(int count) { check(pkg_set_cpu_threads(count)); }

inline int device_count() {
  std::int32_t count = 0;
  check(pkg_device_count(&count));
  return count;
}

// The functions of pkg.h, with the same arguments. Failures throw, and a DType and a Format, which
// are both integers there, cannot take each other's place.
namespace raw {

inline void quantize(const void* values, DType dtype, std::int64_t count, Format format,
                     std::int64_t block_size, std::uint8_t* codes, float* scales,
                     std::int32_t device, void* stream) {
  check(pkg_quantize(values, static_cast<pkg_dtype>(dtype), count, static_cast<pkg_format>(format),
                     block_size, codes, scales, device, stream));
}

inline void dequantize(const std::uint8_t* codes, const float* scales, std::int64_t count,
                       Format format, std::int64_t block_size, void* values, DType dtype,
                       std::int32_t device, void* stream) {
  check(pkg_dequantize(codes, scales, count, static_cast<pkg_format>(format), block_size, values,
                       static_cast<pkg_dtype>(dtype), device, stream));
}

inline std::int64_t linear_workspace_size(DType dtype, std::int64_t rows, std::int64_t out_features,
                                          std::int64_t in_features, std::int64_t block_size,
                                          std::int32_t device) {
  std::int64_t bytes = 0;
  check(pkg_linear_workspace_size(static_cast<pkg_dtype>(dtype), rows, out_features, in_features,
                                  block_size, device, &bytes));
  return bytes;
}

inline void linear(const void* x, const std::uint8_t* codes, const float* scales, const void* bias,
                   void* y, DType dtype, std::int64_t rows, std::int64_t out_features,
                   std::int64_t in_features, Format format, std::int64_t block_size,
                   void* workspace, std::int64_t workspace_bytes, std::int32_t device,
                   void* stream) {
  check(pkg_linear(x, codes, scales, bias, y, static_cast<pkg_dtype>(dtype), rows, out_features,
                   in_features, static_cast<pkg_format>(format), block_size, workspace,
                   workspace_bytes, device, stream));
}

}  // namespace raw

// A quantised matrix in host memory. As a layer's weights, it is out_features x in_features.
class Quantized {
 public:
  // Takes over codes and scales from elsewhere, such as a checkpoint. They must fit the shape.
  Quantized(std::vector<std::uint8_t> codes, std::vector<float> scales, std::int64_t rows,
            std::int64_t cols, Format format = Format::nf4, std::int64_t block_size = 64)
      : codes_(std::move(codes)),
        scales_(std::move(scales)),
        rows_(rows),
        cols_(cols),
        format_(format),
        block_size_(block_size) {
    const impl::Sizes needed = impl::sizes(impl::area(rows, cols), block_size);
    if (codes_.size() != needed.codes || scales_.size() != needed.scales) {
      throw Error(PKG_ERROR_INVALID_ARGUMENT,
                  "this shape needs " + std::to_string(needed.codes) + " bytes of codes and " +
                      std::to_string(needed.scales) + " scales, not " +
                      std::to_string(codes_.size()) + " and " + std::to_string(scales_.size()));
    }
  }

  const std::vector<std::uint8_t>& codes() const noexcept { return codes_; }
  const std::vector<float>& scales() const noexcept { return scales_; }
  std::int64_t rows() const noexcept { return rows_; }
  std::int64_t cols() const noexcept { return cols_; }
  Format format() const noexcept { return format_; }
  std::int64_t block_size() const noexcept { return block_size_; }

 private:
  std::vector<std::uint8_t> codes_;
  std::vector<float> scales_;
  std::int64_t rows_, cols_;
  Format format_;
  std::int64_t block_size_;
};

// In what follows, T is float, Float16 or BFloat16, and matrices are row-major.

template <class T>
Quantized quantize(const T* values, std::int64_t rows, std::int64_t cols,
                   Format format = Format::nf4, std::int64_t block_size = 64) {
  const std::int64_t count = impl::area(rows, cols);
  const impl::Sizes sizes = impl::sizes(count, block_size);
  std::vector<std::uint8_t> codes(sizes.codes);
  std::vector<float> scales(sizes.scales);
  raw::quantize(values, impl::dtype_of(values), count, format, block_size, codes.data(),
                scales.data(), PKG_DEVICE_CPU, nullptr);
  return {std::move(codes), std::move(scales), rows, cols, format, block_size};
}

// Writes q.rows() x q.cols() values.
template <class T>
void dequantize(const Quantized& q, T* out) {
  raw::dequantize(q.codes().data(), q.scales().data(), q.rows() * q.cols(), q.format(),
                  q.block_size(), out, impl::dtype_of(out), PKG_DEVICE_CPU, nullptr);
}

template <class T = float>
std::vector<T> dequantize(const Quantized& q) {
  std::vector<T> values(static_cast<std::size_t>(q.rows() * q.cols()));
  dequantize(q, values.data());
  return values;
}

// y = x @ w.T + bias. x is rows x w.cols(), y is rows x w.rows(), and bias is null or w.rows()
// long.
template <class T>
void linear(const T* x, std::int64_t rows, const Quantized& w,
            const typename impl::Exactly<T>::type* bias, T* y) {
  raw::linear(x, w.codes().data(), w.scales().data(), bias, y, impl::dtype_of(x), rows, w.rows(),
              w.cols(), w.format(), w.block_size(), nullptr, 0, PKG_DEVICE_CPU, nullptr);
}

template <class T>
std::vector<T> linear(const T* x, std::int64_t rows, const Quantized& w,
                      const typename impl::Exactly<T>::type* bias = nullptr) {
  std::vector<T> y(static_cast<std::size_t>(impl::area(rows, w.rows())));
  linear(x, rows, w, bias, y.data());
  return y;
}

}  // namespace pkg

#endif  // PKG_PKG_HPP
