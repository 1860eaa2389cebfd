// The calling thread's Python stack, read without the GIL: taking that inside an allocator
// deadlocks. A thread's own frames cannot change while it is in a C call, so none is needed.
#pragma once

#include <cstdint>
#include <optional>

#include "python/frames.h"
#include "record/log.h"

namespace cuwhy {

// 0 if the thread has none.
uint32_t recordPythonStack(Log& log);

// The innermost call of a function with that name, among the thread's `depth` innermost frames.
std::optional<python::Frame> findPythonCall(const Log& log, std::string_view function,
                                            size_t depth = 1);

// False until the first stack has been recorded.
bool isPythonLayoutKnown();

bool isFileInStacks(std::string_view file);

// Looking for Python takes the loader's lock. So a process that had none is checked again only
// here, when a native stack is new. True once.
bool isPythonNewlyLoaded();

// The interpreter is about to free the frames of every thread but the calling one.
void stopWalkingOtherThreads(const Log& log);

// The interpreter has ended. If another starts, its layout is checked again.
void forgetInterpreter();

}  // namespace cuwhy
