#include "frameworks/cupy/memory_hook.h"

#include <link.h>

#include <algorithm>
#include <cstring>

#include "frameworks/cupy/arrays.h"
#include "frameworks/cupy/direct_blocks.h"
#include "frameworks/hook.h"
#include "python/api.h"
#include "record/origin.h"
#include "record/process.h"
#include "record/tensor_pool.h"
#include "record/tensors.h"

namespace cuwhy::cupy {
namespace {

using python::Object;

constinit TensorPool pool("CuPy");

constexpr const char* kQuestion = "_has_memory_hooks";
constexpr const char* kSignature = "int (int __pyx_skip_dispatch)";

// Only a thread with the GIL touches these.
Object hooksModule = nullptr;
Object ownHook = nullptr;
int (*hasHooks)(int) = nullptr;
constinit thread_local bool hasOwnHook __attribute__((tls_model("initial-exec"))){};

// The array that this thread's allocation is for. By the end of that, it is no longer the newest.
struct Asking {
  std::array<int64_t, 32> sizes;
  size_t rank;
  int32_t dtype;
  std::string_view unusualDtype;
  uint64_t bytes;  // 0 for none
};
constinit thread_local Asking asking __attribute__((tls_model("initial-exec"))){};

uint64_t numberIn(Object keywords, const char* name) {
  Object value = keywords != nullptr ? CALL(Object, PyDict_GetItemString, keywords, name) : nullptr;
  return value != nullptr ? CALL(uint64_t, PyLong_AsUnsignedLongLongMask, value) : 0;
}

Object beforeAllocation(Object /*self*/, Object /*arguments*/, Object keywords) {
  const uint64_t bytes = numberIn(keywords, "size");
  const auto array = arrayBeingMade({bytes});
  asking.bytes = 0;
  if (array && array->sizes.size() <= asking.sizes.size()) {
    asking = {{}, array->sizes.size(), array->dtype, array->label.dtype, bytes};
    std::ranges::copy(array->sizes, asking.sizes.begin());
  }
  cuwhyThread.pool = pool.id();
  return python::orNone(nullptr);
}

// This is called after a refusal too, with no address.
Object afterAllocation(Object /*self*/, Object /*arguments*/, Object keywords) {
  const uint64_t bytes = numberIn(keywords, "mem_size");
  const uint64_t address = numberIn(keywords, "mem_ptr");
  const auto device = static_cast<int>(numberIn(keywords, "device_id"));
  if (Log* log = bytes != 0 ? Process::current().logIfOpen() : nullptr) {
    const InPool inPool(pool);
    TensorRequest request{{asking.sizes.data(), asking.rank}, asking.dtype};
    const TensorLabel label{.dtype = asking.unusualDtype};
    if (!label.dtype.empty()) request.label = &label;
    const bool hasShape = std::exchange(asking.bytes, 0) == numberIn(keywords, "size");
    const Scoped scoped(cuwhyThread.tensorRequest, hasShape ? &request : nullptr);
    ownWork([&] {
      if (address == 0) return refuseTensor(*log, bytes, device);
      beginTensor(*log, recordOrigin(*log, false), address, bytes, device);
    });
  }
  cuwhyThread.pool = 0;
  // The agent must run now to see the array that was refused. An error is the job's, such as
  // Ctrl-C.
  if (address == 0 && bytes != 0 && CALL(int, Py_MakePendingCalls) != 0) return nullptr;
  return python::orNone(nullptr);
}

Object beforeFree(Object /*self*/, Object /*arguments*/, Object keywords) {
  const uint64_t address = numberIn(keywords, "mem_ptr");
  if (Log* log = Process::current().logIfOpen())
    ownWork([&] { endTensor(*log, reinterpret_cast<const void*>(address)); });
  return python::orNone(nullptr);
}

// An instance of a subclass of MemoryHook, whose methods are in C. Null with an exception set.
Object makeHook() {
  using python::Method;
  constexpr int kTakesKeywords = 3;
  static std::array methods{
      Method{"malloc_preprocess", reinterpret_cast<void*>(beforeAllocation), kTakesKeywords},
      Method{"malloc_postprocess", reinterpret_cast<void*>(afterAllocation), kTakesKeywords},
      Method{"free_preprocess", reinterpret_cast<void*>(beforeFree), kTakesKeywords}};
  Object members = python::dictionaryOf(methods);
  Object base = members != nullptr ? CALL(Object, PyObject_GetAttrString, hooksModule, "MemoryHook")
                                   : nullptr;
  const auto call = PYTHON_SYMBOL(PyObject_CallFunction, Object (*)(Object, const char*, ...));
  Object kind = base != nullptr
                    ? call(PYTHON_SYMBOL(PyType_Type, Object), "s(N)N", "CuwhyHook", base, members)
                    : nullptr;
  return kind != nullptr ? call(kind, nullptr) : nullptr;
}

// Returns -1 with an exception set, as the real one may.
int hasHooksOrGetsOne(int skipsDispatch) {
  const int answer = hasHooks(skipsDispatch);
  // A thread that Python did not start may lose its hooks between two calls.
  if (answer < 0 || (answer != 0 && hasOwnHook) || !python::isRunning() ||
      Process::current().logIfOpen() == nullptr || CALL(Object, PyErr_Occurred) != nullptr)
    return answer;
  const auto callMethod =
      PYTHON_SYMBOL(PyObject_CallMethod, Object (*)(Object, const char*, const char*, ...));
  Object hooks = callMethod(hooksModule, "get_memory_hooks", nullptr);
  hasOwnHook = hooks != nullptr && CALL(int, PyMapping_SetItemString, hooks, "cuwhy", ownHook) == 0;
  CALL(void, Py_DecRef, hooks);
  CALL(void, PyErr_Clear);
  return hasOwnHook ? 1 : answer;
}

bool answerTheQuestion() {
  hooksModule = CALL(Object, PyImport_ImportModule, "cupy.cuda.memory_hook");
  Object capsule = hooksModule != nullptr ? python::cythonExport(hooksModule, kQuestion) : nullptr;
  void* real =
      capsule != nullptr ? CALL(void*, PyCapsule_GetPointer, capsule, kSignature) : nullptr;
  if (real == reinterpret_cast<void*>(hasHooksOrGetsOne)) return true;
  ownHook = real != nullptr ? makeHook() : nullptr;
  if (ownHook == nullptr) return false;
  hasHooks = reinterpret_cast<int (*)(int)>(real);
  return CALL(int, PyCapsule_SetPointer, capsule, hasHooksOrGetsOne) == 0;
}

}  // namespace

void beforeImport(const void* handle) noexcept {
  const char* path = static_cast<const link_map*>(handle)->l_name;
  if (std::strstr(path, "/cupy/cuda/memory.") == nullptr || !python::isRunning()) return;
  const KeepErrno keepErrno;
  if (answerTheQuestion()) return watchDirectBlocks();
  CALL(void, PyErr_Clear);
  ownWork([] {
    Process::current().reportLayerOff("arrays", "this CuPy's memory hooks are not as expected");
  });
}

}  // namespace cuwhy::cupy
