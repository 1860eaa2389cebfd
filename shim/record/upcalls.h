// What record/ needs from the layers above it. hooks/upcalls.cpp defines these, so that the linker
// can inline them, as it could not a callback.
#pragma once

#include <string>

#include "record/log.h"

namespace cuwhy::upcall {

// What the interpreter and the frameworks know of the calling thread: all but the native stack.
format::Origin frameworkOrigin(Log& log);

// The driver has given the calling thread a block. Returns the id of its shape, if a framework is
// making an array of it; else 0.
uint32_t describeNewBlock(Log& log, uint64_t bytes);
// The same after a refusal has been recorded, which this follows with the shape.
void describeRefusedBlock(Log& log);

// Of the functions through which frameworks call a module's forward, the slot of this one; -1 if
// it is none of them. The module is its first variable.
constexpr size_t kModuleCalls = 3;
int numberOfModuleCall(std::string_view file, std::string_view function);

// True once, if an interpreter was loaded after the first record. It takes the loader's lock.
bool isInterpreterNewlyLoaded();

// The state of the GPU, as the tail of a failed call's record.
std::string describeRefusal(Log& log, int device);

// Has the names of the live tensors recorded, as soon as that is safe.
void nameTensors();

}  // namespace cuwhy::upcall
