// pkg.hpp.
#include <pkg/pkg.hpp>

#include <cstring>

#include "harness.hpp"

namespace test {
namespace {

template <class Body>
void expect_error(const char* words, const Body& body) {
  describe("a pkg::Error with '%s'", words);
  bool thrown = false;
  try {
    body();
  } catch (const pkg::Error& error) {
    thrown = error.status() == PKG_ERROR_INVALID_ARGUMENT && std::strstr(error.what(), words);
  }
  EXPECT(thrown);
}

}  // namespace

void wrapper() {
  describe("pkg.hpp");
  using Floats = std::vector<float>;
  const Floats w = {4, -2, 1, 0, 2, -4}, x = {1, 2, 3}, bias = {10, 20};  // exact in FP4
  const pkg::Quantized q = pkg::quantize(w.data(), 2, 3, pkg::Format::fp4, 32);
  EXPECT(q.rows() == 2 && q.cols() == 3 && q.scales() == Floats{4});
  EXPECT(pkg::dequantize(q) == w);
  EXPECT(pkg::linear(x.data(), 1, q) == Floats({3, -8}));
  EXPECT(pkg::linear(x.data(), 1, q, nullptr) == Floats({3, -8}));
  EXPECT(pkg::linear(x.data(), 1, q, bias.data()) == Floats({13, 12}));

  const auto halves = pkg::dequantize<pkg::Float16>(q);
  EXPECT(halves[2] == pkg::Float16{0x3C00});
  EXPECT(pkg::dequantize<pkg::BFloat16>(q)[2] == pkg::BFloat16{0x3F80});
  EXPECT(pkg::quantize(halves.data(), 2, 3, pkg::Format::fp4).codes() == q.codes());
  EXPECT(pkg::dequantize(pkg::Quantized(q.codes(), q.scales(), 3, 2, pkg::Format::fp4)) == w);
  EXPECT(pkg::version() == pkg_version() && pkg::cpu_threads() > 0 && !pkg::cpu_path().empty());

  EXPECT(pkg::raw::linear_workspace_size(pkg::DType::float16, 64, 2, 3, 32, PKG_DEVICE_CPU) == 0);

  const int threads = pkg::cpu_threads();
  pkg::set_cpu_threads(threads + 1);
  expect_error("1 to 1024", [] { pkg::set_cpu_threads(1025); });
  expect_error("count is -1", [] { pkg::check(pkg_suggest_cpu_threads(-1)); });
  EXPECT(pkg::cpu_threads() == threads + 1);
  pkg::set_cpu_threads(0);
  EXPECT(pkg::cpu_threads() == threads);

  expect_error("block_size", [&] { pkg::quantize(w.data(), 2, 3, pkg::Format::nf4, 33); });
  expect_error("shape -2 x -3", [&] { pkg::quantize(w.data(), -2, -3); });
  expect_error("shape", [&] { pkg::linear(x.data(), INT64_MAX, q); });
  expect_error("needs 5 bytes", [&] { pkg::Quantized(q.codes(), q.scales(), 3, 3); });
}

}  // namespace test
