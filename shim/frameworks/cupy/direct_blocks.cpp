#include "frameworks/cupy/direct_blocks.h"

#include <algorithm>
#include <array>

#include "frameworks/cupy/arrays.h"
#include "frameworks/hook.h"
#include "python/api.h"
#include "record/process.h"

namespace cuwhy::cupy {
namespace {

using python::Object;

// Each of CuPy's allocating functions takes a size, and then three words at most.
using Allocate = Word (*)(uint64_t, Word, Word, Word);
constexpr std::string_view kStartOfSignature = "intptr_t (size_t, ";

std::array<Allocate, 4> realFunctions{};
constinit thread_local const NewArray* directArray __attribute__((tls_model("initial-exec"))){};

template <size_t kIndex>
Word allocate(uint64_t bytes, Word second, Word third, Word fourth) {
  constexpr uint64_t kUnitOfAsyncPool = 512;
  const bool isArrays = cuwhyThread.pool == 0 && Process::current().logIfOpen() != nullptr &&
                        CALL(int, PyGILState_Check) != 0 && CALL(Object, PyErr_Occurred) == nullptr;
  const auto array = isArrays ? arrayBeingMade({bytes, kUnitOfAsyncPool}) : std::nullopt;
  const Scoped scoped(directArray, array ? &*array : nullptr);
  return realFunctions[kIndex](bytes, second, third, fourth);
}

constexpr std::array<std::pair<const char*, Allocate>, realFunctions.size()> kWrappers{
    {{"malloc", allocate<0>},
     {"mallocManaged", allocate<1>},
     {"mallocAsync", allocate<2>},
     {"mallocFromPoolAsync", allocate<3>}}};

bool wrap(Object capsule, size_t index) {
  const char* signature = CALL(const char*, PyCapsule_GetName, capsule);
  if (signature == nullptr || !std::string_view(signature).starts_with(kStartOfSignature) ||
      std::ranges::count(std::string_view(signature), ',') > 3)
    return false;
  const auto real = CALL(Allocate, PyCapsule_GetPointer, capsule, signature);
  if (real == kWrappers[index].second) return true;
  realFunctions[index] = real;
  return CALL(int, PyCapsule_SetPointer, capsule, kWrappers[index].second) == 0;
}

}  // namespace

void watchDirectBlocks() {
  Object runtime = CALL(Object, PyImport_ImportModule, "cupy_backends.cuda.api.runtime");
  bool isKnown = runtime != nullptr;
  for (size_t i = 0; isKnown && i < kWrappers.size(); ++i) {
    Object capsule = python::cythonExport(runtime, kWrappers[i].first);
    isKnown = capsule != nullptr && wrap(capsule, i);
  }
  CALL(void, Py_DecRef, runtime);
  if (isKnown) return;
  CALL(void, PyErr_Clear);
  ownWork([] {
    Process::current().reportLayerOff("shapes outside the pool",
                                      "this CuPy's calls of the runtime are not as expected");
  });
}

const NewArray* arrayOfDirectBlock() { return directArray; }

}  // namespace cuwhy::cupy
