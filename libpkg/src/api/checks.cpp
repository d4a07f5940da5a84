#include "api/checks.hpp"

#include <cstdio>
#include <initializer_list>

#include "format/failure.hpp"
#include "format/sizes.hpp"
#include "format/tables.hpp"

namespace pkg::detail {
namespace {

// Beyond any address space, and small enough that no backend's padded byte count overflows.
constexpr int64_t kMaxCount = int64_t{1} << 56;

template <class... Arguments>
[[noreturn]] void reject(const char* format, Arguments... arguments) {
  char message[256];
  std::snprintf(message, sizeof message, format, arguments...);
  throw Failure(PKG_ERROR_INVALID_ARGUMENT, message);
}

long long printable(int64_t value) { return value; }

struct Buffer {
  const char* name;
  const void* data;
  int64_t count;
  int64_t item_size;

  uintptr_t address() const { return reinterpret_cast<uintptr_t>(data); }
  uint64_t bytes() const { return static_cast<uint64_t>(count * item_size); }
};

void check_buffer(const Buffer& buffer) {
  if (buffer.count == 0) return;
  check_not_null(buffer.name, buffer.data);
  if (buffer.address() % buffer.item_size != 0) {
    reject("%s is not aligned to its %lld-byte elements; copy it to aligned memory", buffer.name,
           printable(buffer.item_size));
  }
}

void check_apart(const Buffer& output, const Buffer& other) {
  if (output.count == 0 || other.count == 0) return;
  if (output.address() - other.address() < other.bytes() ||
      other.address() - output.address() < output.bytes()) {
    reject("%s overlaps %s; give each output memory of its own", output.name, other.name);
  }
}

void check_buffers(std::initializer_list<Buffer> inputs, std::initializer_list<Buffer> outputs) {
  for (const Buffer& input : inputs) check_buffer(input);
  for (const Buffer& output : outputs) check_buffer(output);
  for (const Buffer& output : outputs) {
    for (const Buffer& input : inputs) check_apart(output, input);
    for (const Buffer* other = outputs.begin(); other != &output; ++other) {
      check_apart(output, *other);
    }
  }
}

void check_dtype(pkg_dtype dtype) {
  if (dtype != PKG_FLOAT32 && dtype != PKG_FLOAT16 && dtype != PKG_BFLOAT16) {
    reject("dtype must be PKG_FLOAT32, PKG_FLOAT16 or PKG_BFLOAT16, not %lld", printable(dtype));
  }
}

void check_product(const char* name, int64_t a, int64_t b) {
  if (b != 0 && a > kMaxCount / b) {
    reject("%s is too large: %lld x %lld is over 2^56", name, printable(a), printable(b));
  }
}

template <class Problem>
void check_encoding(const Problem& problem) {
  check_dtype(problem.dtype);
  check_size("count", problem.count);
  check_format(problem.format);
  check_block_size(problem.block_size);
}

Buffer codes_of(const uint8_t* codes, int64_t count) {
  return {"codes", codes, divide_up(count, 2), 1};
}

Buffer scales_of(const float* scales, int64_t count, int64_t block_size) {
  return {"scales", scales, divide_up(count, block_size), 4};
}

}  // namespace

void check_not_null(const char* name, const void* pointer) {
  if (pointer == nullptr) reject("%s must not be NULL", name);
}

void check_size(const char* name, int64_t size) {
  if (size < 0 || size > kMaxCount) {
    reject("%s must be from 0 to 2^56, not %lld", name, printable(size));
  }
}

void check_format(pkg_format format) {
  if (format != PKG_NF4 && format != PKG_FP4) {
    reject("format must be PKG_NF4 or PKG_FP4, not %lld", printable(format));
  }
}

void check_block_size(int64_t block_size) {
  if (block_size < kMinBlockSize || block_size > kMaxBlockSize ||
      (block_size & (block_size - 1)) != 0) {
    reject("block_size must be a power of two from %lld to %lld, not %lld",
           printable(kMinBlockSize), printable(kMaxBlockSize), printable(block_size));
  }
}

void check_device(int32_t device) {
  if (device < PKG_DEVICE_CPU) {
    reject("device must be PKG_DEVICE_CPU or a CUDA device ordinal, not %lld", printable(device));
  }
}

void check(const QuantizeProblem& p) {
  check_encoding(p);
  check_buffers({{"values", p.values, p.count, size_of(p.dtype)}},
                {codes_of(p.codes, p.count), scales_of(p.scales, p.count, p.block_size)});
}

void check(const DequantizeProblem& p) {
  check_encoding(p);
  check_buffers({codes_of(p.codes, p.count), scales_of(p.scales, p.count, p.block_size)},
                {{"values", p.values, p.count, size_of(p.dtype)}});
}

void check(const LinearShape& s) {
  check_dtype(s.dtype);
  check_size("rows", s.rows);
  check_size("out_features", s.out_features);
  check_size("in_features", s.in_features);
  check_block_size(s.block_size);
  check_product("x", s.rows, s.in_features);
  check_product("w", s.out_features, s.in_features);
  check_product("y", s.rows, s.out_features);
}

void check(const LinearProblem& p) {
  const LinearShape& s = p.shape;
  check(s);
  check_format(p.format);
  check_size("workspace_bytes", p.workspace_bytes);
  const int64_t item = size_of(s.dtype);
  const int64_t weights = s.out_features * s.in_features;
  check_buffers({{"x", p.x, s.rows * s.in_features, item},
                 codes_of(p.codes, weights),
                 scales_of(p.scales, weights, s.block_size),
                 {"bias", p.bias, p.bias ? s.out_features : 0, item}},
                {{"y", p.y, s.rows * s.out_features, item},
                 {"workspace", p.workspace, p.workspace ? p.workspace_bytes : 0, 1}});
}

}  // namespace pkg::detail
