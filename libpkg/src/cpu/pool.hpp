// One pool of threads for the process, shared by all callers.
#pragma once

#include <cstdint>

namespace pkg::detail::cpu {

using Task = void (*)(const void* context, int64_t index, int32_t slot);
void run_tasks(int64_t count, int32_t threads, Task task, const void* context);

// Calls body(index, slot) for each index below `count`, on at most `threads` threads, of which the
// caller's is one. Calls that run at once differ in `slot`, which is below `threads`. They run in
// the default floating-point mode, and must not throw.
template <class Body>
void parallel_for(int64_t count, int32_t threads, const Body& body) {
  const Task task = [](const void* context, int64_t index, int32_t slot) {
    (*static_cast<const Body*>(context))(index, slot);
  };
  run_tasks(count, threads, task, &body);
}

}  // namespace pkg::detail::cpu
