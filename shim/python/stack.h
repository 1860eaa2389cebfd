// The calling thread's Python stack, read without the GIL: taking that inside an allocator
// deadlocks. A thread's own frames cannot change while it is in a C call, so none is needed.
#pragma once

#include <cstdint>

#include "record/log.h"

namespace cuwhy {

// 0 if the thread has none.
uint32_t recordPythonStack(Log& log);

// Looking for Python takes the loader's lock. So a process that had none is looked at again only
// here, which is worth asking when its native stack is new. True once.
bool hasPythonArrived();

// The interpreter is about to free the frames of every thread but the calling one.
void stopWalkingOtherThreads(const Log& log);

// It has ended. If another begins, that is checked anew.
void forgetInterpreter();

}  // namespace cuwhy
