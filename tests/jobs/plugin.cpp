// A library that links one major of cuBLAS, to be opened RTLD_LOCAL beside others.
#include <cublas_v2.h>
#include <dlfcn.h>

extern "C" int multiply(int m) {
  // Only this library's own dependencies define it.
  const auto create =
      reinterpret_cast<decltype(&cublasCreate_v2)>(dlsym(RTLD_DEFAULT, "cublasCreate_v2"));
  cublasHandle_t handle = nullptr;
  if (create == nullptr || dlerror() != nullptr || create(&handle) != CUBLAS_STATUS_SUCCESS) {
    return -1;
  }
  float one = 1;
  return cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, m, 1, 1, &one, &one, m, &one, 1, &one, &one,
                     m);
}
