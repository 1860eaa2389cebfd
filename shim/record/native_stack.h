// Native stacks are recorded as addresses, beside the objects that were loaded. Names, files and
// lines are looked up outside the job.
#pragma once

#include <cstdint>

#include "record/log.h"

namespace cuwhy {

// The calling thread's stack, without the shim's own frames.
uint32_t recordNativeStack(Log& log);

// Records the objects that were loaded since the last call.
void recordModules(Log& log);

}  // namespace cuwhy
