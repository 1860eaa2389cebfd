// Whose code a frame is. Reports lead with the user's own line.
#pragma once

#include "read/definitions.h"
#include "read/frame.h"

namespace cuwhy {

// libcuda, libcublas, libcudnn and the like, by their file's name.
bool isNvidiaLibrary(const Module& module);

bool isUsersNativeCode(const Module& module, const Frame& frame);

}  // namespace cuwhy
