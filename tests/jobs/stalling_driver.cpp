// Preloaded behind the shim, it lets a job act between the cap's gate and the driver.
#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <utility>

namespace {
void (*beforeNext)() = nullptr;
}

extern "C" void runBeforeNextRequest(void (*action)()) { beforeNext = action; }

extern "C" int cuMemAllocAsync(uint64_t* address, size_t bytes, void* stream) {
  if (const auto action = std::exchange(beforeNext, nullptr)) action();
  return reinterpret_cast<decltype(&cuMemAllocAsync)>(dlsym(RTLD_NEXT, "cuMemAllocAsync"))(
      address, bytes, stream);
}
