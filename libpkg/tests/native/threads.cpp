// The pool: many callers, callers in odd floating-point modes, and fork.
#include <atomic>
#include <cfenv>
#include <thread>

#include "cpu/arch.hpp"
#include "harness.hpp"

#if PKG_X86_64
#include <xmmintrin.h>
#endif
#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

namespace test {
namespace {

// All three operations, each large enough to be shared out, on data that includes subnormals.
class Workload {
 public:
  Workload() {
    auto values = random_floats(kFeatures * kDepth, 1);
    for (int i = 0; i < kDepth; ++i) values[i] *= 1e-38f;
    values_ = narrow(values, PKG_FLOAT32);
    x_ = narrow(random_floats(6 * kDepth, 2), PKG_FLOAT32);
    expected_ = run();
  }

  void check() const { EXPECT(run() == expected_); }

 private:
  static constexpr int kFeatures = 520, kDepth = 512;

  std::vector<Bytes> run() const {
    const Weights w = quantize(values_, PKG_FLOAT32, PKG_FP4, 64);
    return {w.codes, dequantize(w, PKG_FLOAT32),
            multiply(x_, w, {}, PKG_FLOAT32, 1, kFeatures, kDepth),
            multiply(x_, w, {}, PKG_FLOAT32, 6, kFeatures, kDepth)};
  }

  Bytes values_, x_;
  std::vector<Bytes> expected_;
};

void flush_subnormals() {
#if PKG_X86_64
  _mm_setcsr(_mm_getcsr() | 0x8040);
#elif PKG_AARCH64 && defined(__GNUC__)
  uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  __asm__ volatile("msr fpcr, %0" : : "r"(mode | 1 << 24));
#endif
}

// Tells the modes apart by arithmetic alone.
float fingerprint() {
  volatile float one = 1, small = 0x1p-30f, tiny = 1e-39f;
  return (one + small) + (tiny * one == 0 ? 4.0f : 0.0f);
}

}  // namespace

void threads() {
  const Workload workload;
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&workload, caller] {
      describe("caller %d", caller);
      if (caller & 1) std::fesetround(FE_UPWARD);
      if (caller & 2) flush_subnormals();
      const float before = fingerprint();
      for (int round = 0; round < 3; ++round) workload.check();
      EXPECT(fingerprint() == before);
    });
  }
  // The count may change under running calls.
  for (int32_t count : {1, 4, 2, 0}) {
    EXPECT(pkg_set_cpu_threads(count) == PKG_OK);
    workload.check();
  }
  for (std::thread& caller : callers) caller.join();
}

// Another thread keeps the pool busy, so that children inherit it in every state.
void fork_and_go_on() {
#ifndef _WIN32
  describe("fork");
  const Workload workload;
  std::atomic<bool> done{false};
  std::thread busy([&] {
    while (!done) workload.check();
  });
  for (int round = 0; round < 10; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(120);  // A deadlock fails the test, and leaves no process behind.
      workload.check();
      _exit(0);
    }
    int status = -1;
    EXPECT(child > 0 && waitpid(child, &status, 0) == child && status == 0);
  }
  done = true;
  busy.join();
#endif
}

}  // namespace test
