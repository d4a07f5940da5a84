#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <cusparse.h>

// Calls into each library without needing a GPU, and counts the ones that answered.
extern "C" int count_libraries() {
  int cublas = 0;
  int cusparse = 0;
  cublasGetProperty(MAJOR_VERSION, &cublas);
  cusparseGetProperty(MAJOR_VERSION, &cusparse);
  const bool cudart = cudaGetErrorName(cudaSuccess) != nullptr;
  return cudart + (cublas > 0) + (cublasLtGetVersion() > 0) + (cusparse > 0);
}
