#include "cpu/system.hpp"

#include <exception>
#include <thread>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#else
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#endif

namespace pkg::detail::cpu {
namespace {

int32_t all_cpus() {
  const unsigned count = std::thread::hardware_concurrency();
  return count == 0 ? 1 : static_cast<int32_t>(count);
}

bool start_detached(void (*body)(void*), void* argument) {
  try {
    std::thread(body, argument).detach();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

[[maybe_unused]] const char kInsideTheLibrary = 0;

}  // namespace

#ifdef _WIN32

int32_t allowed_cpus() {
  DWORD_PTR process = 0, system = 0;
  // A process that spans several processor groups has no mask.
  if (!GetProcessAffinityMask(GetCurrentProcess(), &process, &system) || process == 0) {
    return all_cpus();
  }
  int32_t count = 0;
  for (; process != 0; process &= process - 1) ++count;
  return count;
}

bool start_thread(void (*body)(void*), void* argument) {
  HMODULE self;
  return GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                            &kInsideTheLibrary, &self) &&
         start_detached(body, argument);
}

void on_fork(void (*)()) {}

#else

int32_t allowed_cpus() {
#ifdef __linux__
  cpu_set_t sets[8];  // The call fails if the kernel's mask is the larger. This holds 8192 CPUs.
  if (sched_getaffinity(0, sizeof sets, sets) == 0) return CPU_COUNT_S(sizeof sets, sets);
#endif
  return all_cpus();
}

bool start_thread(void (*body)(void*), void* argument) {
#ifdef __APPLE__  // Elsewhere the library is linked with -z nodelete.
  Dl_info self;
  if (dladdr(&kInsideTheLibrary, &self)) dlopen(self.dli_fname, RTLD_NOLOAD | RTLD_NODELETE);
#endif
  sigset_t blocked, previous;
  sigfillset(&blocked);
  const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};  // crash reporters need these
  for (int fault : faults) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &previous);
  const bool started = start_detached(body, argument);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return started;
}

void on_fork(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

#endif

}  // namespace pkg::detail::cpu
