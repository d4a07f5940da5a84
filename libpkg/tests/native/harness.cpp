#include "harness.hpp"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "cpu/scalar.hpp"
#include "format/sizes.hpp"

namespace test {

using namespace pkg::detail;

namespace {

thread_local char current_case[256];
uint64_t digest = 0;

Weights blank_weights(const Bytes& values, pkg_dtype dtype, pkg_format format, int64_t block) {
  const int64_t count = values.size() / size_of(dtype);
  return {count, format, block, Bytes(divide_up(count, 2), 0xA5),
          std::vector<float>(divide_up(count, block), -1.0f)};
}

}  // namespace

void describe(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(current_case, sizeof current_case, format, arguments);
  va_end(arguments);
}

void fail(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: expected %s\n  case: %s\n  last error: %s\n", file, line, condition,
               current_case, pkg_last_error());
  std::_Exit(1);
}

void record(const Bytes& bytes) {
  for (uint8_t byte : bytes) digest = (digest ^ byte) * 0x100000001B3 + 1;
}

std::vector<float> random_floats(int64_t count, uint32_t seed) {
  std::vector<float> values(count);
  uint64_t state = seed;
  for (float& value : values) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    value = static_cast<float>(state >> 40) * 0x1p-23f - 1;
  }
  return values;
}

Bytes narrow(const std::vector<float>& values, pkg_dtype dtype) {
  Bytes bytes(values.size() * size_of(dtype));
  if (!bytes.empty()) cpu::scalar::store(values.data(), values.size(), bytes.data(), dtype, 0);
  return bytes;
}

std::vector<float> widen(const Bytes& bytes, pkg_dtype dtype) {
  std::vector<float> values(bytes.size() / size_of(dtype));
  if (!bytes.empty()) cpu::scalar::load(bytes.data(), dtype, 0, values.size(), values.data());
  return values;
}

Weights reference_quantize(const Bytes& values, pkg_dtype dtype, pkg_format format, int64_t block) {
  Weights w = blank_weights(values, dtype, format, block);
  cpu::scalar::quantize(
      {values.data(), dtype, w.count, format, block, w.codes.data(), w.scales.data()}, 0, w.count);
  return w;
}

Bytes reference_dequantize(const Weights& w, pkg_dtype dtype) {
  Bytes out(w.count * size_of(dtype));
  cpu::scalar::dequantize(
      {w.codes.data(), w.scales.data(), w.count, w.format, w.block_size, out.data(), dtype}, 0,
      w.count);
  return out;
}

Weights quantize(const Bytes& values, pkg_dtype dtype, pkg_format format, int64_t block) {
  Weights w = blank_weights(values, dtype, format, block);
  EXPECT(pkg_quantize(values.data(), dtype, w.count, format, block, w.codes.data(), w.scales.data(),
                      PKG_DEVICE_CPU, nullptr) == PKG_OK);
  return w;
}

Bytes dequantize(const Weights& w, pkg_dtype dtype) {
  Bytes out(w.count * size_of(dtype), 0xA5);
  EXPECT(pkg_dequantize(w.codes.data(), w.scales.data(), w.count, w.format, w.block_size,
                        out.data(), dtype, PKG_DEVICE_CPU, nullptr) == PKG_OK);
  return out;
}

Bytes multiply(const Bytes& x, const Weights& w, const Bytes& bias, pkg_dtype dtype, int64_t rows,
               int64_t out_features, int64_t in_features) {
  Bytes y(rows * out_features * size_of(dtype), 0xFF);  // NaN in every dtype
  EXPECT(pkg_linear(x.data(), w.codes.data(), w.scales.data(), bias.empty() ? nullptr : bias.data(),
                    y.data(), dtype, rows, out_features, in_features, w.format, w.block_size,
                    nullptr, 0, PKG_DEVICE_CPU, nullptr) == PKG_OK);
  return y;
}

bool same_bits(const Weights& a, const Weights& b) {
  return a.codes == b.codes && narrow(a.scales, PKG_FLOAT32) == narrow(b.scales, PKG_FLOAT32);
}

}  // namespace test

int main(int argc, char** argv) {
  const struct {
    const char* name;
    void (*run)();
  } suites[] = {{"codec", test::codec},         {"linear", test::linear},
                {"arguments", test::arguments}, {"wrapper", test::wrapper},
                {"threads", test::threads},     {"fork", test::fork_and_go_on}};

  const char* path = nullptr;
  int32_t threads = 0;
  pkg_status status = pkg_cpu_path(&path);
  if (status == PKG_OK) status = pkg_cpu_threads(&threads);
  if (status != PKG_OK) {
    std::fprintf(stderr, "%s\n", pkg_last_error());
    return status == PKG_ERROR_UNSUPPORTED ? 77 : 2;  // ctest counts 77 as skipped
  }
  for (int i = 1; i < argc; ++i) {
    int found = 0;
    for (const auto& suite : suites) {
      if (std::strcmp(argv[i], suite.name) == 0) suite.run(), ++found;
    }
    test::describe("the suite %s", argv[i]);
    EXPECT(found == 1);
  }
  std::printf("{\"path\": \"%s\", \"threads\": %d, \"digest\": \"%08x\"}\n", path, threads,
              static_cast<unsigned>(test::digest >> 32));
}
