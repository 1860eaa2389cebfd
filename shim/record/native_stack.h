// Native stacks are recorded as addresses, beside the objects that were loaded. Names, files and
// lines are looked up outside the job.
#pragma once

#include <cstdint>

#include "record/log.h"

namespace cuwhy {

struct NativeStack {
  uint32_t id;
  bool isRepeated;  // then none of its code has been loaded since it was last walked
};

// The calling thread's stack, without the shim's own frames. `caller`, the address that the hook
// returns to, only helps to tell recent stacks apart.
NativeStack recordNativeStack(Log& log, const void* caller);

// Records the objects that were loaded since the last call.
void recordModules(Log& log);

}  // namespace cuwhy
