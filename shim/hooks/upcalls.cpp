#include "record/upcalls.h"

#include "cuda/failure_detail.h"
#include "frameworks/cupy/direct_blocks.h"
#include "frameworks/module_calls.h"
#include "frameworks/numba/arrays.h"
#include "frameworks/pytorch/autograd.h"
#include "frameworks/taichi/arrays.h"
#include "python/agent.h"
#include "python/stack.h"
#include "record/tensor_pool.h"

namespace cuwhy::upcall {

[[gnu::hot, gnu::flatten, gnu::noinline]] format::Origin frameworkOrigin(Log& log) {
  const uint32_t stack = recordPythonStack(log);
  return cuwhyThread.pool == 0 ? withAutogradState(log, stack)
                               : TensorPool::originOfThread(log, stack);
}

uint32_t describeNewBlock(Log& log, uint64_t bytes) {
  if (!isPythonLayoutKnown()) return 0;
  if (const NewArray* array = cupy::arrayOfDirectBlock()) return shapeOfBlock(log, *array, bytes);
  taichi::noteNewBlock(log);
  auto array = numba::arrayBeingMade(log);
  if (!array) array = taichi::arrayBeingMade(log, bytes);
  return array ? shapeOfBlock(log, *array, bytes) : 0;
}

void describeRefusedBlock(Log& log) {
  if (const NewArray* array = cupy::arrayOfDirectBlock()) return recordRefusedArray(log, *array);
  if (const auto array = numba::arrayBeingMade(log)) recordRefusedArray(log, *array);
}

int numberOfModuleCall(std::string_view file, std::string_view function) {
  static_assert(cuwhy::kModuleCalls.back().slot + 1 == kModuleCalls);
  for (const ModuleCall& call : cuwhy::kModuleCalls) {
    if (function == call.function && file.ends_with(call.file)) return call.slot;
  }
  return -1;
}

bool isInterpreterNewlyLoaded() { return isPythonNewlyLoaded(); }

std::string describeRefusal(Log& log, int device) {
  return describeFailure(log, nullptr, device, Ask::FreeMemory, nullptr).tail;
}

void nameTensors() { askForNames(true); }

}  // namespace cuwhy::upcall
