#include "cuda/device_reads.h"

#include "python/agent.h"
#include "python/stack.h"

namespace cuwhy {

void onDeviceRead(HookedCall& call) {
  if (!call.succeeded() || call.log() == nullptr) return;
  if (const uint32_t stack = recordPythonStack(*call.log())) {
    call.log()->append(format::DeviceRead{.origin = {.pythonStack = stack}});
    noteDeviceRead();
  }
}

void onRuntimeCopy(HookedCall& call, cudaMemcpyKind kind) {
  if (kind == cudaMemcpyDeviceToHost) onDeviceRead(call);
}

}  // namespace cuwhy
