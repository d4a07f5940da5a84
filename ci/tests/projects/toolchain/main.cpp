#include <iostream>
#include <stdexcept>

void count(int n);

int main() {
  try {
    count(3);
  } catch (const std::exception& error) {
    std::cout << error.what() << "\n";
  }
}
