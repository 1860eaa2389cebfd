// Since CUDA 11.3 the runtime gets every driver function from cuGetProcAddress.
#pragma once

#include "intercept/routes.h"

namespace cuwhy {

// Puts our entry point in place of a hooked function. What cannot be identified stays as it is:
// a hook with the wrong signature would corrupt the call.
void onGetProcAddress(const Route& route, const void* caller, const char* symbol, void** pfn,
                      int cudaVersion);

}  // namespace cuwhy
