// Tensors: the blocks that PyTorch hands out from its pool, and the shapes that they are for.
#pragma once

#include <span>

#include "cuda/hooked_call.h"

namespace cuwhy {

// Set while PyTorch makes a tensor, so that its allocation, or its failure, knows the shape.
struct TensorRequest {
  std::span<const int64_t> sizes;
  int32_t dtype = format::kUnknownDtype;
  bool hasStrides = false;  // then its bytes need not follow from its sizes
  uint32_t failuresBefore = 0;
  bool isRefusalRecorded = false;
};

// A request ended in an exception.
void onRequestFailed(TensorRequest& request);

// With cudaMallocAsync, or with caching off, each tensor is one call of the runtime.
void onRuntimeMalloc(HookedCall& call, void** pointer, size_t bytes);
void onRuntimeMallocAsync(HookedCall& call, void** pointer, size_t bytes);
void onRuntimeFree(HookedCall& call, void* pointer);

}  // namespace cuwhy
