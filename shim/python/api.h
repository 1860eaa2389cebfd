// CPython's functions, found in the running process. The shim is built without Python.
#pragma once

#include "intercept/function_cache.h"

// Null in a process that has no such symbol.
#define PYTHON_SYMBOL(name, Type) SOLE_FUNCTION(Type, #name)

#define PYTHON_TYPE(name) reinterpret_cast<uintptr_t>(PYTHON_SYMBOL(name, void*))

namespace cuwhy::python {

using Object = void*;

inline bool isLoaded() { return PYTHON_SYMBOL(Py_IsInitialized, void*) != nullptr; }

inline bool isRunning() {
  const auto isInitialised = PYTHON_SYMBOL(Py_IsInitialized, int (*)());
  return isInitialised != nullptr && isInitialised() != 0;
}

}  // namespace cuwhy::python
