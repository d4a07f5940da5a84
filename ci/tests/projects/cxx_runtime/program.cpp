// Prints whether each piece of the C++ runtime's state is shared with the library.
#include <cstdio>
#include <filesystem>
#include <future>
#include <iostream>
#include <memory_resource>
#include <sstream>

std::error_code missing_file();
void fail();
bool is_out_of_range();
std::string formatted(int number);
bool matches(const std::string& text);
std::future<int> failing_later();
void greet();
std::pmr::memory_resource* default_resource();

struct Thousands : std::numpunct<char> {
  char do_thousands_sep() const override { return '_'; }
  std::string do_grouping() const override { return "\3"; }
};

static void report(const char* name, bool holds) { std::printf("%s %d\n", name, holds); }

int main() {
  report("error_code", missing_file() == std::errc::no_such_file_or_directory);
  try {
    fail();
  } catch (const std::filesystem::filesystem_error&) {
    report("uncaught", std::uncaught_exceptions() == 0);
  }
  try {
    failing_later().get();
  } catch (...) {
    report("rethrow", is_out_of_range());
  }
  report("regex", matches("Word") && !matches("42"));

  std::locale::global(std::locale(std::locale::classic(), new Thousands));
  report("locale", formatted(1234567) == "1_234_567");

  std::ostringstream captured;
  std::streambuf* original = std::cout.rdbuf(captured.rdbuf());
  greet();
  std::cout.rdbuf(original);
  report("cout", captured.str() == "hello");

  std::pmr::monotonic_buffer_resource arena;
  std::pmr::set_default_resource(&arena);
  report("pmr", default_resource() == &arena);
}
