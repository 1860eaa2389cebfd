// What a GEMM's pointers stand for: the values of alpha and beta, and cuBLASLt's descriptors.
#pragma once

#include "cuda/arguments.h"
#include "cuda/nvidia.h"
#include "intercept/routes.h"

namespace cuwhy {

// All that these bodies need, so that they can run without a HookedCall.
struct GemmCall {
  Route route;
  CallArguments& arguments;
  bool hasSucceeded;
};

// `scaleType` is unknown for a compute type that our headers lack.
void addGemmScalars(const GemmCall& call, std::optional<cudaDataType> scaleType);

template <cudaDataType kScaleType>
void onGemm(const GemmCall& call) {
  addGemmScalars(call, kScaleType);
}

void onGemmEx(const GemmCall& call);
void onLtMatmul(const GemmCall& call);
void onLtHeuristic(const GemmCall& call);

}  // namespace cuwhy
