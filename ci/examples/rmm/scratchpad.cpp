// Takes device memory from RMM's current resource, whoever in the process has set that.
#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdio>
#include <exception>
#include <rmm/device_buffer.hpp>
#include <vector>

// Fills `size` bytes on the GPU with `value`, and returns their sum, or -1.
extern "C" long scratchpad_sum(std::size_t size, int value) {
  try {
    rmm::device_buffer buffer(size, cuda::stream_ref{cudaStreamLegacy});
    std::vector<unsigned char> copy(size);
    if (cudaMemset(buffer.data(), value, size) != cudaSuccess ||
        cudaMemcpy(copy.data(), buffer.data(), size, cudaMemcpyDeviceToHost) != cudaSuccess) {
      return -1;
    }
    long sum = 0;
    for (unsigned char byte : copy) sum += byte;
    return sum;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return -1;
  }
}
