#include "cuda/shared_library.hpp"

#ifdef _WIN32
#include <windows.h>

#include <filesystem>
#else
#include <dlfcn.h>
#include <link.h>
#endif

namespace pkg::detail::cuda {
namespace {

// An address inside libpkg.
const char kAnchor = 0;

}  // namespace

#ifdef _WIN32

namespace {

std::filesystem::path file_of(HMODULE module) {
  std::wstring name(32768, L'\0');
  name.resize(GetModuleFileNameW(module, name.data(), static_cast<DWORD>(name.size())));
  return name;
}

}  // namespace

SharedLibrary SharedLibrary::already_loaded(const char* name) {
  HMODULE module = nullptr;
  GetModuleHandleExA(0, name, &module);
  return SharedLibrary(module);
}

SharedLibrary SharedLibrary::beside_us(const char* relative_path) {
  HMODULE us = nullptr;
  if (!GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, &kAnchor, &us)) {
    return SharedLibrary(nullptr);
  }
  const auto file = (file_of(us).parent_path() / relative_path).lexically_normal();
  return SharedLibrary(LoadLibraryExW(
      file.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS));
}

SharedLibrary SharedLibrary::from_system(const char* name) {
  return SharedLibrary(LoadLibraryExA(name, nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32));
}

std::string SharedLibrary::path() const {
  return file_of(static_cast<HMODULE>(handle_)).u8string();
}

void* SharedLibrary::symbol(const char* name) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), name));
}

#else

SharedLibrary SharedLibrary::already_loaded(const char* name) {
  return SharedLibrary(dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD));
}

SharedLibrary SharedLibrary::beside_us(const char* relative_path) {
  Dl_info us;
  // A relative name would make the current folder decide what is loaded.
  if (dladdr(&kAnchor, &us) == 0 || us.dli_fname[0] != '/') return SharedLibrary(nullptr);
  std::string file = us.dli_fname;
  file.erase(file.rfind('/') + 1).append(relative_path);
  return SharedLibrary(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL));
}

SharedLibrary SharedLibrary::from_system(const char* name) {
  return SharedLibrary(dlopen(name, RTLD_LAZY | RTLD_LOCAL));
}

std::string SharedLibrary::path() const {
  link_map* map = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "an unknown file";
}

void* SharedLibrary::symbol(const char* name) const { return dlsym(handle_, name); }

#endif

}  // namespace pkg::detail::cuda
