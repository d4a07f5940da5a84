// How many threads a call may use.
#pragma once

#include <cstdint>

namespace pkg::detail::cpu {

// The first that is given of: set_thread_count, PKG_NUM_THREADS, suggest_thread_count,
// OMP_NUM_THREADS, and the CPUs that the process may use. The variables and the CPUs are read once,
// and again after a fork.
int32_t thread_count();

// 0 takes back an earlier call.
void set_thread_count(int32_t count);
void suggest_thread_count(int32_t count);

}  // namespace pkg::detail::cpu
