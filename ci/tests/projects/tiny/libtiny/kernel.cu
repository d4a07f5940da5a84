__global__ void tiny_fill(int* value) { *value = 42; }

extern "C" int tiny_launch(int* value) {
  tiny_fill<<<1, 1>>>(value);
  return cudaGetLastError();
}
