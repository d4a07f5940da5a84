// Hands out what must be the same throughout a process, by way of functions that manylinux's
// libstdc++ lacks, so that each draws a member from the archive.
#include <filesystem>
#include <future>
#include <iostream>
#include <memory_resource>
#include <regex>
#include <sstream>

std::error_code missing_file() {
  std::error_code code;
  static_cast<void>(std::filesystem::file_size("/no/such/file", code));
  return code;
}

void fail() { static_cast<void>(std::filesystem::file_size("/no/such/file")); }

bool is_out_of_range() {
  try {
    throw;
  } catch (const std::out_of_range&) {
    return true;
  } catch (...) {
    return false;
  }
}

std::string formatted(int number) {
  std::ostringstream text;
  text << number;
  return text.str();
}

bool matches(const std::string& text) {
  return std::regex_match(text, std::regex("[[:alpha:]]+", std::regex::icase));
}

std::future<int> failing_later() {
  return std::async(std::launch::async, []() -> int { throw std::out_of_range("later"); });
}

void greet() { std::cout << "hello"; }

std::pmr::memory_resource* default_resource() { return std::pmr::get_default_resource(); }

// Before main, and before any other use of a stream.
static const bool announced = static_cast<bool>(std::cout << "loaded\n");
