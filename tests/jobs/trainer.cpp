// A small trainer on the CUDA runtime and cuBLAS. Usage: trainer BATCH
#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

namespace {

constexpr int kWidth = 4096;
constexpr int kLayers = 4;

void check(int status, const char* what) {
  if (status == 0) return;
  std::fprintf(stderr, "trainer: %s failed with error %d\n", what, status);
  std::exit(1);
}

float* newMatrix(size_t rows, size_t columns) {
  void* matrix = nullptr;
  check(cudaMalloc(&matrix, rows * columns * sizeof(float)), "cudaMalloc");
  check(cudaMemset(matrix, 0, rows * columns * sizeof(float)), "cudaMemset");
  return static_cast<float*>(matrix);
}

float* forward(cublasHandle_t cublas, const float* weights, const float* input, int batch) {
  const float one = 1;
  const float zero = 0;
  float* output = newMatrix(kWidth, batch);
  check(cublasSgemm(cublas, CUBLAS_OP_N, CUBLAS_OP_N, kWidth, batch, kWidth, &one, weights, kWidth,
                    input, kWidth, &zero, output, kWidth),
        "cublasSgemm");
  return output;
}

void update(cublasHandle_t cublas, float* weights, const float* input, const float* output,
            int batch) {
  const float rate = -0.01F;
  const float one = 1;
  check(cublasSgemm(cublas, CUBLAS_OP_N, CUBLAS_OP_T, kWidth, kWidth, batch, &rate, output, kWidth,
                    input, kWidth, &one, weights, kWidth),
        "cublasSgemm");
}

}  // namespace

int main(int argc, char** argv) {
  const int batch = argc > 1 ? std::stoi(argv[1]) : 64;
  check(cudaSetDevice(0), "cudaSetDevice");
  cublasHandle_t cublas = nullptr;
  check(cublasCreate(&cublas), "cublasCreate");
  std::vector<float*> weights(kLayers);
  for (float*& layer : weights) layer = newMatrix(kWidth, kWidth);

  for (int step = 0; step < 2; ++step) {
    std::vector<float*> activations{newMatrix(kWidth, batch)};
    for (const float* layer : weights) {
      activations.push_back(forward(cublas, layer, activations.back(), batch));
    }
    for (int layer = kLayers - 1; layer >= 0; --layer) {
      update(cublas, weights[layer], activations[layer], activations[layer + 1], batch);
    }
    for (float* activation : activations) check(cudaFree(activation), "cudaFree");
  }
  check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  std::puts("trained");
}
