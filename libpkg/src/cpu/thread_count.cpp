#include "cpu/thread_count.hpp"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

#include "cpu/system.hpp"
#include "format/failure.hpp"
#include "format/sizes.hpp"

namespace pkg::detail::cpu {
namespace {

constexpr int32_t kMaxThreads = 1024;

// In order of precedence, and 0 where not given. The last is 0 until the environment is read.
std::atomic<int32_t> from_setter{0}, from_variable{0}, from_suggestion{0}, from_system{0};

[[maybe_unused]] const bool kForkHandled = (on_fork([] { from_system.store(0); }), true);

int32_t capped(int64_t count) { return static_cast<int32_t>(smaller(count, kMaxThreads)); }

int32_t own_variable() {
  const char* text = std::getenv("PKG_NUM_THREADS");
  if (text == nullptr || *text == '\0') return 0;
  char* end = nullptr;
  const long count = std::strtol(text, &end, 10);
  if (*end != '\0' || count < 1 || count > kMaxThreads) {
    char message[160];
    std::snprintf(message, sizeof message,
                  "PKG_NUM_THREADS is '%.40s'. Unset it, or set it to a number from 1 to %d.", text,
                  kMaxThreads);
    throw Failure(PKG_ERROR_INVALID_ARGUMENT, message);
  }
  return capped(count);
}

// OMP_NUM_THREADS may list a count for each level of nesting. It is not our variable, so a bad
// value is passed over, as OpenMP's own runtimes do.
int32_t system_default() {
  if (const char* text = std::getenv("OMP_NUM_THREADS")) {
    char* end = nullptr;
    const long count = std::strtol(text, &end, 10);
    while (*end == ' ') ++end;
    if (count >= 1 && (*end == '\0' || *end == ',')) return capped(count);
  }
  return capped(allowed_cpus());
}

void check_count(int32_t count, bool valid) {
  if (valid) return;
  char message[96];
  std::snprintf(message, sizeof message, "count is %d; pass 1 to %d threads, or 0 for the default",
                count, kMaxThreads);
  throw Failure(PKG_ERROR_INVALID_ARGUMENT, message);
}

}  // namespace

int32_t thread_count() {
  if (from_system.load() == 0) {
    from_variable.store(own_variable());
    from_system.store(system_default());
  }
  for (const std::atomic<int32_t>* source : {&from_setter, &from_variable, &from_suggestion}) {
    if (const int32_t count = source->load()) return count;
  }
  return from_system.load();
}

void set_thread_count(int32_t count) {
  check_count(count, count >= 0 && count <= kMaxThreads);
  from_setter.store(count);
}

void suggest_thread_count(int32_t count) {
  check_count(count, count >= 0);
  from_suggestion.store(capped(count));
}

}  // namespace pkg::detail::cpu
