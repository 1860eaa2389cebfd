// A context's own memory. No call allocates it, so it is measured around the context's creation.
#pragma once

#include <cstdint>

#include "cuda/hooked_call.h"
#include "cuda/nvidia.h"

namespace cuwhy {

// Before the driver is called. False if the cap has no room for a context.
bool admitContext(HookedCall& call);

// After it has made `context`, which the dump knows as `name`. False if the cap turns out to have
// no room for it.
bool chargeContext(HookedCall& call, CUcontext context, uint64_t name);

}  // namespace cuwhy
