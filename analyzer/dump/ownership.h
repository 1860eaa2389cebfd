// Whose code a frame is. Reports lead with the user's own line.
#pragma once

#include "dump/definitions.h"
#include "dump/frame.h"

namespace cuwhy {

// libcuda, libcublas, libcudnn and the like, by their file's name.
bool isNvidiaLibrary(const Module& module);

bool isUsersPythonFile(const std::string& file);

// frameworks/frameworks.cpp defines this.
bool isFrameworksPlumbing(std::string_view pythonFile);

// The innermost Python frame outside a framework and the standard library: a model's own line,
// whether the model is the user's or a package's. May be null.
const Frame* modelFrame(const Stack& stack);

bool isPlumbing(const std::string& pythonFile);

bool isUsersNativeCode(const Module& module, const Frame& frame);

}  // namespace cuwhy
