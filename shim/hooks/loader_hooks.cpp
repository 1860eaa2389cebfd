// dlsym on a handle bypasses exported hooks, so its answers are wrapped instead.
//
// The job's dlerror() must say what it would have said: each lookup reaches the real dlsym last.
#include <dlfcn.h>

#include <cstring>
#include <exception>

#include "base/harmless.h"
#include "cuda/inventory.h"
#include "frameworks/cupy/memory_hook.h"
#include "frameworks/jax/table.h"
#include "hooks/deep_binding.h"
#include "intercept/function_cache.h"
#include "intercept/libc_function.h"
#include "intercept/loaded_objects.h"
#include "intercept/routes.h"
#include "python/agent.h"

namespace cuwhy {
namespace {

// The real dlsym would search the shim's dependencies, not the caller's.
void* findInCallersDependencies(const char* name, const void* caller) {
  const KeepErrno keepErrno;
  try {
    return findFunction(name, nullptr, caller, Search::Dependencies);
  } catch (const std::exception&) {
    return nullptr;
  }
}

}  // namespace

struct Lookup {
  void* result;
  void* passTo;  // if set, entries.S jumps there and `result` is unused
};

extern "C" Lookup cuwhyLookUp(void* handle, const char* name, const void* caller) {
  const auto realDlsym = REAL_LIBC(dlsym);
  const Lookup passOn{nullptr, reinterpret_cast<void*>(realDlsym)};
  // Sanitizers look up the C library's functions before those can be called.
  if (name == nullptr) return passOn;
  // Python asks this of every extension module, just after it has opened it.
  if (name[0] == 'P' && handle != RTLD_DEFAULT && handle != RTLD_NEXT &&
      std::strncmp(name, "PyInit_", 7) == 0) {
    catchDeepBinding(handle);
    watchForExceptions();
    cupy::beforeImport(handle);
  }
  if (name[0] == 'G' && handle != RTLD_NEXT && std::strcmp(name, "GetPjrtApi") == 0) {
    void* real = realDlsym(handle, name);
    return real != nullptr ? Lookup{jax::wrapPlugin(real), nullptr} : passOn;
  }
  const bool isCuda = name[0] == 'c' && name[1] == 'u';
  const bool isForNvcc = name[0] == '_' && name[1] == '_' && name[2] == 'c' && name[3] == 'u';
  if (!isCuda && !isForNvcc && (name[0] != 'n' || name[1] != 'v')) return passOn;
  const Hook* hook = findHook(name);
  if (isCuda && name[2] >= 'A' && name[2] <= 'Z') {
    noteDriverLookup(caller, name, hook != nullptr ? hook->since : 0);
  }
  // A library that asks for the next definition is another interposer, and the call has already
  // come through the shim. For the program, the next is the same as for the shim.
  if (hook == nullptr || (handle == RTLD_NEXT && !isInProgram(caller))) return passOn;

  void* real = realDlsym(handle, name);
  if (real == nullptr && handle == RTLD_DEFAULT) {
    real = findInCallersDependencies(name, caller);
    if (real != nullptr) dlerror();
  }
  return real != nullptr ? Lookup{handOut(*hook, real), nullptr} : passOn;
}

}  // namespace cuwhy

CUWHY_EXPORT int dlclose(void* handle) noexcept {
  const int result = REAL_LIBC(dlclose)(handle);
  cuwhy::countUnloads();
  cuwhy::SoleFunction::forgetAll();
  return result;
}
