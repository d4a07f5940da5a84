// What the thread pool needs from the operating system.
#pragma once

#include <cstdint>

namespace pkg::detail::cpu {

// How many CPUs the calling thread may run on.
int32_t allowed_cpus();

// Starts a detached thread that takes no asynchronous signal, and keeps the library loaded from
// then on, so that the thread never outlives its code. False if the system refuses.
bool start_thread(void (*body)(void*), void* argument);

// Has `handler` called in the child of every fork.
void on_fork(void (*handler)());

}  // namespace pkg::detail::cpu
