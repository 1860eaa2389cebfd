#include "record/origin.h"

#include "python/stack.h"
#include "pytorch/autograd.h"
#include "record/native_stack.h"

namespace cuwhy {

[[gnu::hot, gnu::flatten, gnu::noinline]] format::Origin recordFrameworkOrigin(Log& log) {
  return withAutogradState(log, recordPythonStack(log));
}

[[gnu::noinline]] format::Origin withNativeStack(Log& log, format::Origin origin,
                                                 const void* caller) {
  const NativeStack native = recordNativeStack(log, caller);
  if (!native.isRepeated && hasPythonArrived()) origin = recordFrameworkOrigin(log);
  return {native.id, origin.pythonStack, origin.forwardStack, origin.node, origin.flags};
}

}  // namespace cuwhy
