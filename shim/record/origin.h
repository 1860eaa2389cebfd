#pragma once

#include "record/log.h"

namespace cuwhy {

// Where the calling thread is. Without `wantsNativeStack`, that stack is taken only if neither
// Python nor autograd has anything to say.
format::Origin recordOrigin(Log& log, bool wantsNativeStack, const void* caller = nullptr);

}  // namespace cuwhy
