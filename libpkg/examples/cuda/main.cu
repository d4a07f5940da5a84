// Queues its own kernel and pkg's on one stream, waits once, and compares with the CPU.
#include <cuda_runtime.h>
#include <pkg/pkg.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

constexpr int kCount = 1 << 22, kBlockSize = 64, kThreads = 256;

[[noreturn]] void fail(const char* who, const char* why) {
  std::fprintf(stderr, "%s: %s\n", who, why);
  std::exit(EXIT_FAILURE);
}

void check(cudaError_t status) {
  if (status != cudaSuccess) fail("CUDA", cudaGetErrorString(status));
}

void check(pkg_status status) {
  if (status != PKG_OK) fail("pkg", pkg_last_error());
}

template <class T>
T* allocate(int count) {
  T* memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(T)));
  return memory;
}

__host__ __device__ float weight(int index) { return static_cast<float>(index % 1021 - 510) / 512; }

__global__ void fill(float* values) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  values[index] = weight(index);
}

// The same calls serve both sides: only `device` and `stream` differ.
void round_trip(float* values, uint8_t* codes, float* scales, int device, cudaStream_t stream) {
  check(pkg_quantize(values, PKG_FLOAT32, kCount, PKG_NF4, kBlockSize, codes, scales, device,
                     stream));
  check(pkg_dequantize(codes, scales, kCount, PKG_NF4, kBlockSize, values, PKG_FLOAT32, device,
                       stream));
}

}  // namespace

int main() {
  int32_t gpus = 0;
  check(pkg_device_count(&gpus));  // says why, if there is no usable GPU

  // A non-blocking stream is not ordered with the default one, so all work must go onto it.
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  float* values = allocate<float>(kCount);
  uint8_t* codes = allocate<uint8_t>(kCount / 2);
  float* scales = allocate<float>(kCount / kBlockSize);

  std::vector<float> from_gpu(kCount);
  fill<<<kCount / kThreads, kThreads, 0, stream>>>(values);
  check(cudaGetLastError());
  round_trip(values, codes, scales, 0, stream);
  check(cudaMemcpyAsync(from_gpu.data(), values, kCount * sizeof(float), cudaMemcpyDeviceToHost,
                        stream));
  check(cudaStreamSynchronize(stream));

  check(cudaFree(values));
  check(cudaFree(codes));
  check(cudaFree(scales));
  check(cudaStreamDestroy(stream));

  std::vector<float> from_cpu(kCount), host_scales(kCount / kBlockSize);
  std::vector<uint8_t> host_codes(kCount / 2);
  for (int index = 0; index < kCount; ++index) from_cpu[index] = weight(index);
  round_trip(from_cpu.data(), host_codes.data(), host_scales.data(), PKG_DEVICE_CPU, nullptr);

  if (from_gpu != from_cpu) fail("example", "the GPU and the CPU disagree");
  std::printf("pkg %s (%s): the GPU and the CPU agree on %d values\n", pkg_version(), pkg_variant(),
              kCount);
}
