// CPython's functions, found in the running process. The shim is built without Python.
#pragma once

#include <span>

#include "intercept/function_cache.h"

// Null in a process that has no such symbol.
#define PYTHON_SYMBOL(name, Type) SOLE_FUNCTION(Type, #name)

#define PYTHON_TYPE(name) reinterpret_cast<uintptr_t>(PYTHON_SYMBOL(name, void*))

// Only for a thread that has the GIL. All that are called so are in CPython's stable ABI.
#define CALL(Result, name, ...) \
  ::cuwhy::python::call<Result>(PYTHON_SYMBOL(name, void*) __VA_OPT__(, ) __VA_ARGS__)

namespace cuwhy::python {

using Object = void*;

template <class Result, class... Arguments>
Result call(void* function, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

// A new reference; None for null.
inline Object orNone(Object borrowed) {
  const auto build = PYTHON_SYMBOL(Py_BuildValue, Object (*)(const char*, ...));
  return borrowed != nullptr ? build("O", borrowed) : build("");
}

// A PyMethodDef.
struct Method {
  const char* name;
  void* function;
  int flags = 1;  // it takes a tuple
  const char* doc = nullptr;
};

// The functions by their names, or null with an exception set.
inline Object dictionaryOf(std::span<Method> methods) {
  Object all = CALL(Object, PyDict_New);
  for (Method& method : methods) {
    Object function =
        all != nullptr ? CALL(Object, PyCFunction_NewEx, &method, Object{}, Object{}) : nullptr;
    if (function == nullptr) return nullptr;
    CALL(int, PyDict_SetItemString, all, method.name, function);
  }
  return all;
}

// Cython modules pass C functions to each other in capsules, which are named by their signatures.
// A borrowed reference, or null, perhaps with an exception set.
inline Object cythonExport(Object module, const char* name) {
  Object exports = CALL(Object, PyObject_GetAttrString, module, "__pyx_capi__");
  Object capsule = exports != nullptr ? CALL(Object, PyDict_GetItemString, exports, name) : nullptr;
  CALL(void, Py_DecRef, exports);
  return capsule;
}

inline bool isLoaded() { return PYTHON_SYMBOL(Py_IsInitialized, void*) != nullptr; }

inline bool isRunning() {
  const auto isInitialised = PYTHON_SYMBOL(Py_IsInitialized, int (*)());
  return isInitialised != nullptr && isInitialised() != 0;
}

}  // namespace cuwhy::python
