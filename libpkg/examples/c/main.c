/* Quantises a vector, decodes it again, and prints the largest error. */
#include <pkg/pkg.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 1024, BLOCK_SIZE = 64 };

static void check(pkg_status status) {
  if (status != PKG_OK) {
    fprintf(stderr, "pkg: %s\n", pkg_last_error());
    exit(EXIT_FAILURE);
  }
}

int main(void) {
  float values[COUNT], decoded[COUNT], scales[COUNT / BLOCK_SIZE];
  uint8_t codes[COUNT / 2]; /* pkg_quantized_size gives the sizes for any count */
  for (int i = 0; i < COUNT; ++i) values[i] = (float)(i % 33 - 16) / 16;

  check(pkg_quantize(values, PKG_FLOAT32, COUNT, PKG_NF4, BLOCK_SIZE, codes, scales, PKG_DEVICE_CPU,
                     NULL));
  check(pkg_dequantize(codes, scales, COUNT, PKG_NF4, BLOCK_SIZE, decoded, PKG_FLOAT32,
                       PKG_DEVICE_CPU, NULL));

  float worst = 0;
  for (int i = 0; i < COUNT; ++i) {
    float error = decoded[i] > values[i] ? decoded[i] - values[i] : values[i] - decoded[i];
    if (error > worst) worst = error;
  }
  printf("pkg %s (%s): %zu bytes became %zu, largest error %.4f\n", pkg_version(), pkg_variant(),
         sizeof values, sizeof codes + sizeof scales, worst);
  return 0;
}
