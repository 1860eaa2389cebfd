// What a GEMM's pointers stand for: the values of alpha and beta, and cuBLASLt's descriptors.
#pragma once

#include "cuda/hooked_call.h"
#include "cuda/nvidia.h"

namespace cuwhy {

// `scaleType` is unknown for a compute type that our headers lack.
void addGemmScalars(HookedCall& call, cublasHandle_t handle, std::optional<cudaDataType> scaleType);

template <cudaDataType kScaleType>
void onGemm(HookedCall& call, cublasHandle_t handle) {
  addGemmScalars(call, handle, kScaleType);
}

void onGemmEx(HookedCall& call, cublasHandle_t handle);
void onLtMatmul(HookedCall& call);
void onLtHeuristic(HookedCall& call);

}  // namespace cuwhy
