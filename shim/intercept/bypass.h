// PyTorch calls cudaGetDevice thousands of times in a step, and even the lightest hook shows. That
// call fails where CUDA cannot start, so once it has succeeded the caller is bound to the real
// function, as the loader would have bound it without cuwhy.
//
// A forked child cannot use CUDA, and gets the hook back.
#pragma once

#include "intercept/routes.h"

namespace cuwhy {

// For a call that has succeeded. Does nothing for other hooks, or where the import is read-only.
void bypassIfSettled(uint32_t entry, const Route& route, const void* caller);

}  // namespace cuwhy
