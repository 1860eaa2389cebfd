#include "frameworks/numba/arrays.h"

#include <atomic>

#include "python/stack.h"
#include "python/values.h"
#include "record/process.h"

namespace cuwhy::numba {
namespace {

std::atomic<bool> isOff = false;

bool isNumbas(const std::optional<python::Frame>& call) {
  return call && call->argumentCount() != 0 && fileOf(*call).ends_with("/cudadrv/devicearray.py");
}

}  // namespace

std::optional<NewArray> arrayBeingMade(const Log& log) {
  if (isOff) return std::nullopt;
  // This copies a kernel's argument from the host.
  if (const auto call = findPythonCall(log, "_to_strided_memory_view"); isNumbas(call))
    return python::layoutOfNumpy(call->argument(0));
  // __init__(self, shape, strides, dtype, ...) has by now made a tuple and a numpy.dtype of them.
  constexpr size_t kDeepest = 10;
  const auto call = findPythonCall(log, "__init__", kDeepest);
  if (!isNumbas(call)) return std::nullopt;
  auto array = call->argumentCount() > 3 ? python::arrayOfType(call->argument(3)) : std::nullopt;
  if (!array && !isOff.exchange(true))
    Process::current().reportLayerOff("shapes", "this Numba does not make its arrays as expected");
  return array && python::addSizes(call->argument(1), array->sizes) ? array : std::nullopt;
}

}  // namespace cuwhy::numba
