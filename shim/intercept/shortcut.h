// PyTorch calls some functions of the runtime thousands of times in a step, and the way through an
// entry point shows. So an object that has called one is bound to a handler which knows the real
// function already.
#pragma once

#include "intercept/routes.h"

namespace cuwhy {

// Points the imports of the object at `caller` from that entry point to `handler`. Does nothing
// where they are read-only, or where the real function could be unloaded before that object.
void bindShortcut(uint32_t entry, const Route& route, const void* caller, void* handler) noexcept;

}  // namespace cuwhy
