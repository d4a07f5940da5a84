#include <cuda_fp16.h>

#include <nv/target>

__global__ void fill(__half* out) { out[threadIdx.x] = __float2half(1.0f); }

void launch(__half* out) { fill<<<1, 32>>>(out); }
