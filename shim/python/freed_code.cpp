#include "python/freed_code.h"

#include <atomic>

#include "intercept/loaded_objects.h"
#include "python/api.h"

namespace cuwhy::python {
namespace {

using Handler = void (*)(Address);

std::atomic<Handler> codeListener = nullptr;
std::atomic<Handler> realDeallocator = nullptr;

void deallocateCode(Address code) {
  codeListener.load()(code);
  realDeallocator.load()(code);
}

}  // namespace

// CPython's own watchers exist only from 3.12, and adding one takes the GIL.
bool watchFreedCode(Handler listener) {
  static Address watchedType = 0;
  const Address type = PYTHON_TYPE(PyCode_Type);
  std::atomic_ref slot(*reinterpret_cast<Handler*>(type + kTypeDeallocator));
  const Handler present = slot;
  // Another tool may have put its own in front of ours since, and the two would call each other.
  if (present == deallocateCode || (type == watchedType && present != realDeallocator)) return true;
  if (!isLoadedCode(reinterpret_cast<void*>(present))) return false;
  watchedType = type;
  codeListener = listener;
  realDeallocator = present;
  slot = deallocateCode;
  return true;
}

}  // namespace cuwhy::python
