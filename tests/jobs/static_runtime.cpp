// Allocates through NVIDIA's runtime, linked statically as nvcc does by default.
#include <cuda_runtime_api.h>

#include <cstdio>

int main() {
  void* block = nullptr;
  const cudaError_t status = cudaMalloc(&block, size_t{64} << 20);
  std::printf("%s\n", cudaGetErrorName(status));
  return status == cudaSuccess && cudaFree(block) == cudaSuccess ? 0 : 1;
}
