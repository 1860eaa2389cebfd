#include "frameworks/numba/arrays.h"

#include "python/stack.h"
#include "python/values.h"

namespace cuwhy::numba {
namespace {

bool isNumbas(const std::optional<python::Frame>& call, size_t leastArguments) {
  return call && call->argumentCount() >= leastArguments &&
         fileOf(*call).ends_with("/cudadrv/devicearray.py");
}

}  // namespace

std::optional<NewArray> arrayBeingMade(const Log& log) {
  // This copies a kernel's argument from the host.
  if (const auto call = findPythonCall(log, "_to_strided_memory_view"); isNumbas(call, 1))
    return python::layoutOfNumpy(call->argument(0));
  // __init__(self, shape, strides, dtype, ...) has by now made a tuple and a numpy.dtype of them.
  constexpr size_t kDeepest = 10;
  const auto call = findPythonCall(log, "__init__", kDeepest);
  if (!isNumbas(call, 4)) return std::nullopt;
  NewArray array{.dtype = python::dtypeOfNumpy(call->argument(3))};
  return python::addSizes(call->argument(1), array.sizes) ? std::optional(array) : std::nullopt;
}

}  // namespace cuwhy::numba
