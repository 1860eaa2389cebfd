#pragma once

#include "record/log.h"

namespace cuwhy {

// What Python and autograd say of the calling thread.
format::Origin recordFrameworkOrigin(Log& log);

format::Origin withNativeStack(Log& log, format::Origin origin, const void* caller);

// Where the calling thread is. Without `wantsNativeStack`, that stack is taken only if neither
// Python nor autograd has anything to say.
inline format::Origin recordOrigin(Log& log, bool wantsNativeStack, const void* caller = nullptr) {
  const format::Origin origin = recordFrameworkOrigin(log);
  if (!wantsNativeStack && (origin.pythonStack | origin.node) != 0) [[likely]] {
    return origin;
  }
  return withNativeStack(log, origin, caller);
}

}  // namespace cuwhy
