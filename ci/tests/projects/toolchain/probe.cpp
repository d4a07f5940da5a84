// Each of these needs a newer libstdc++ than manylinux_2_28 has, if it is linked dynamically.
#include <sstream>
#include <stdexcept>
#include <thread>
#include <vector>

void count(int n) {
  std::vector<int> values(n);
  std::ostringstream text;
  std::thread([&] { text << values.size() << " values"; }).join();
  throw std::runtime_error(text.str());
}
