#include "frameworks/tensorflow/passes.h"

#include <atomic>

#include "common/format/records.h"
#include "frameworks/hook.h"

namespace cuwhy::tensorflow {
namespace {

// Of all threads, since a graph that is called under a tape runs on threads of its own.
std::atomic<int> openTapes = 0;
std::atomic<bool> isTapeNew = false;
std::atomic<int64_t> lastStep = 0;

void openTape() {
  if (openTapes++ == 0) isTapeNew = true;
}

}  // namespace

// A constructor's symbol shows that the name is a std::string_view.
Operator runningOperator(const void* library) {
#define NOTE "_ZN3tsl8profiler27ScopedMemoryDebugAnnotation"
  const auto note =
      NEAREST_FUNCTION(const Operator* (*)(), NOTE "27ThreadMemoryDebugAnnotationEv", library);
  const void* constructor =
      NEAREST_FUNCTION(void*, NOTE "C2ESt17basic_string_viewIcSt11char_traitsIcEE", library);
  constexpr size_t kLongestName = 1000;
  return note != nullptr && constructor != nullptr && note()->name.size() <= kLongestName
             ? *note()
             : Operator{};
}

uint16_t flagsOfNextTensor(const void* library, bool hasLine) {
  const int64_t step = runningOperator(library).step;
  // A copy from the host has no step. One that a graph makes has no line either.
  const bool isSameRun = step != 0 ? lastStep.exchange(step) == step : !hasLine;
  const bool continues = openTapes > 0 ? !isTapeNew.exchange(false) : isSameRun;
  return continues ? format::Origin::kContinuesPass : 0;
}

SOLE_HOOK(Word, makeTape, "_Z17TFE_Py_TapeSetNewP7_objectS0_", Word isPersistent, Word watches) {
  openTape();
  return real_makeTape()(isPersistent, watches);
}

SOLE_HOOK(void, resumeTape, "_Z17TFE_Py_TapeSetAddP7_object", Word tape) {
  openTape();
  real_resumeTape()(tape);
}

SOLE_HOOK(void, closeTape, "_Z20TFE_Py_TapeSetRemoveP7_object", Word tape) {
  if (openTapes > 0) --openTapes;
  real_closeTape()(tape);
}

}  // namespace cuwhy::tensorflow
