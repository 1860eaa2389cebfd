#include "record/origin.h"

#include "python/stack.h"
#include "pytorch/autograd.h"
#include "record/native_stack.h"

namespace cuwhy {

format::Origin recordOrigin(Log& log, bool wantsNativeStack) {
  format::Origin origin{.pythonStack = recordPythonStack(log)};
  addAutogradState(log, origin);
  if (wantsNativeStack || (origin.pythonStack == 0 && origin.node == 0)) {
    origin.nativeStack = recordNativeStack(log);
  }
  return origin;
}

}  // namespace cuwhy
