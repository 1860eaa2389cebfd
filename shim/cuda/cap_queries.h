// Under a cap, the GPU's size is the cap, and what is free is the least of its room and the GPU's.
#pragma once

#include "cuda/hooked_call.h"
#include "cuda/nvidia.h"

namespace cuwhy {

void onMemGetInfo(HookedCall& call, size_t* free, size_t* total);
void onTotalMem(HookedCall& call, size_t* bytes, CUdevice dev);

// Asking NVML is not a use of CUDA, so these are not hooked calls.
void onNvmlMemory(const Route& route, nvmlDevice_t device, nvmlMemory_t* memory);
void onNvmlMemoryV2(const Route& route, nvmlDevice_t device, nvmlMemory_v2_t* memory);

}  // namespace cuwhy
