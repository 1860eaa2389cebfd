// The calling thread's Python stack, read without the GIL: taking that inside an allocator
// deadlocks. A thread's own frames cannot change while it is in a C call, so none is needed.
#pragma once

#include <cstdint>

#include "record/log.h"

namespace cuwhy {

// 0 if the thread has none.
uint32_t recordPythonStack(Log& log);

// The interpreter is about to free the frames of every thread but the calling one.
void stopWalkingOtherThreads();

}  // namespace cuwhy
