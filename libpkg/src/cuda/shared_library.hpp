// The system's dynamic loader. A handle is never closed, so its symbols stay valid.
#pragma once

#include <string>

namespace pkg::detail::cuda {

class SharedLibrary {
 public:
  // The library of this name if the process has already loaded it.
  static SharedLibrary already_loaded(const char* name);
  // The file at `relative_path` from the folder that holds libpkg.
  static SharedLibrary beside_us(const char* relative_path);
  // The library of this name from the system's own search path.
  static SharedLibrary from_system(const char* name);

  explicit operator bool() const { return handle_ != nullptr; }

  // The file that the library was loaded from.
  std::string path() const;

  // Returns whether the symbol exists.
  template <class Function>
  bool bind(const char* name, Function*& function) const {
    function = reinterpret_cast<Function*>(symbol(name));
    return function != nullptr;
  }

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}
  void* symbol(const char* name) const;

  void* handle_;
};

}  // namespace pkg::detail::cuda
