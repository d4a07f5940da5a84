// What a backend throws. The API layer turns it into a status and a message.
#pragma once

#include <pkg/pkg.h>

#include <stdexcept>
#include <string>

namespace pkg::detail {

class Failure : public std::runtime_error {
 public:
  Failure(pkg_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  pkg_status status() const noexcept { return status_; }

 private:
  pkg_status status_;
};

}  // namespace pkg::detail
