__device__ int quirky_twice(int value);

__global__ void quirky_kernel(int* value) { *value = quirky_twice(*value); }

extern "C" int quirky_launch(int* value) {
  quirky_kernel<<<1, 1>>>(value);
  return cudaGetLastError();
}
