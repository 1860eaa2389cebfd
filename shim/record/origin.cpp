#include "record/origin.h"

#include "python/stack.h"
#include "pytorch/autograd.h"
#include "record/native_stack.h"

namespace cuwhy {
namespace {

format::Origin recordFrameworkOrigin(Log& log) {
  format::Origin origin{.pythonStack = recordPythonStack(log)};
  addAutogradState(log, origin);
  return origin;
}

[[gnu::noinline]] format::Origin withNewStack(Log& log, format::Origin origin, uint32_t stack) {
  if (hasPythonArrived()) origin = recordFrameworkOrigin(log);
  origin.nativeStack = stack;
  return origin;
}

}  // namespace

[[gnu::hot, gnu::flatten, gnu::noinline]] format::Origin recordOrigin(Log& log,
                                                                      bool wantsNativeStack,
                                                                      const void* caller) {
  format::Origin origin = recordFrameworkOrigin(log);
  if (!wantsNativeStack && (origin.pythonStack != 0 || origin.node != 0)) return origin;
  const NativeStack native = recordNativeStack(log, caller);
  if (!native.isRepeated) return withNewStack(log, origin, native.id);
  return {native.id, origin.pythonStack, origin.forwardStack, origin.node, origin.flags};
}

}  // namespace cuwhy
