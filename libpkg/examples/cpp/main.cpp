// A linear layer over 4-bit weights, and what a bad argument looks like.
#include <iostream>
#include <pkg/pkg.hpp>
#include <vector>

int main() {
  constexpr int outputs = 3, inputs = 128;
  std::vector<float> weights;
  for (int row = 1; row <= outputs; ++row) weights.insert(weights.end(), inputs, 0.25f * row);
  const std::vector<float> x(inputs, 1.0f);

  const pkg::Quantized layer = pkg::quantize(weights.data(), outputs, inputs, pkg::Format::nf4, 64);
  std::cout << "pkg " << pkg::version() << ": y =";
  for (float y : pkg::linear(x.data(), 1, layer)) std::cout << ' ' << y;
  std::cout << '\n';

  try {
    (void)pkg::quantize(weights.data(), outputs, inputs, pkg::Format::nf4, 48);
  } catch (const pkg::Error& error) {
    std::cout << "refused: " << error.what() << '\n';
  }
}
