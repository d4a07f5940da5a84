// Stands in for the members of libstdc++.a that have state, and that manylinux's libstdc++ lacks.
// Each part becomes a member of its own, so that a binary takes only the one that it uses.

#ifdef STREAMS
#include <ios>

// From gcc 13, <iostream> only refers to this function, and leaves it to libstdc++ to construct
// std::cout as it loads. An older libstdc++ waits to be asked.
namespace std {
void ios_base_library_init() {}
}  // namespace std

static std::ios_base::Init streams __attribute__((init_priority(101)));
#endif

#ifdef PMR
#include <dlfcn.h>

#include <memory_resource>

using std::pmr::memory_resource;

extern "C" {
memory_resource* fallback_new_delete_resource() noexcept;
memory_resource* fallback_null_memory_resource() noexcept;
memory_resource* fallback_get_default_resource() noexcept;
memory_resource* fallback_set_default_resource(memory_resource*) noexcept;
}

// A process has one default resource, so its libstdc++ answers if that is from gcc 9 or later.
template <typename Function>
static Function* choose(const char* symbol, Function* fallback) {
  void* found = dlvsym(RTLD_DEFAULT, symbol, "GLIBCXX_3.4.26");
  return found ? reinterpret_cast<Function*>(found) : fallback;
}

memory_resource* std::pmr::new_delete_resource() noexcept {
  static auto* call = choose("_ZNSt3pmr19new_delete_resourceEv", fallback_new_delete_resource);
  return call();
}

memory_resource* std::pmr::null_memory_resource() noexcept {
  static auto* call = choose("_ZNSt3pmr20null_memory_resourceEv", fallback_null_memory_resource);
  return call();
}

memory_resource* std::pmr::get_default_resource() noexcept {
  static auto* call = choose("_ZNSt3pmr20get_default_resourceEv", fallback_get_default_resource);
  return call();
}

memory_resource* std::pmr::set_default_resource(memory_resource* resource) noexcept {
  static auto* call = choose("_ZNSt3pmr20set_default_resourceEPNS_15memory_resourceE",
                             fallback_set_default_resource);
  return call(resource);
}
#endif
