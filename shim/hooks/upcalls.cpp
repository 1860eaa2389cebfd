#include "record/upcalls.h"

#include "cuda/failure_detail.h"
#include "frameworks/pytorch/autograd.h"
#include "python/agent.h"
#include "python/stack.h"
#include "record/tensor_pool.h"

namespace cuwhy::upcall {

[[gnu::hot, gnu::flatten, gnu::noinline]] format::Origin frameworkOrigin(Log& log) {
  const uint32_t stack = recordPythonStack(log);
  return cuwhyThread.pool == 0 ? withAutogradState(log, stack)
                               : TensorPool::originOfThread(log, stack);
}

int numberOfModuleCall(std::string_view file, std::string_view function) {
  // In PyTorch, where `self` has moved into a cell, the other of the two functions has it.
  constexpr std::array<std::pair<std::string_view, std::string_view>, kModuleCalls> kCalls{
      {{"module.py", "_call_impl"},
       {"module.py", "_wrapped_call_impl"},
       {"/paddle/nn/layer/layers.py", "__call__"}}};
  for (size_t i = 0; i < kCalls.size(); ++i) {
    if (function == kCalls[i].second && file.ends_with(kCalls[i].first)) return static_cast<int>(i);
  }
  return -1;
}

bool isInterpreterNewlyLoaded() { return isPythonNewlyLoaded(); }

std::string describeRefusal(Log& log, int device) {
  return describeFailure(log, nullptr, device, Ask::FreeMemory, nullptr).tail;
}

void nameTensors() { askForNames(true); }

}  // namespace cuwhy::upcall
