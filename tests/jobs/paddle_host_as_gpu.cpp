// Preloaded before the shim: tells it that Paddle's host memory is on GPU 0, and takes as much from
// that GPU, so that it can run out. Paddle 2.6 does not count a device plugin's memory, so this is
// how its training is tested without a GPU.
#include <cuda.h>
#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <map>
#include <mutex>

#define SYMBOL "_ZN6paddle8platform14RecordMemEventC1EPKvRKN3phi5PlaceEmNS4_18TracerMemEventTypeE"

// Paddle makes a MemoryError of the class with this name.
namespace paddle::memory::allocation {
struct BadAlloc : std::exception {
  const char* what() const noexcept override { return "Out of memory error on GPU 0."; }
};
}  // namespace paddle::memory::allocation

namespace {

enum Event : int { Allocate, Free };

void mirrorOnGpu(void* pointer, uint64_t bytes, Event event) {
  static std::mutex mutex;
  static auto& blocks = *new std::map<void*, CUdeviceptr>;  // Paddle frees after static destructors
  static CUcontext context = nullptr;
  const std::scoped_lock lock(mutex);
  if (context == nullptr &&
      (cuInit(0) != CUDA_SUCCESS || cuDevicePrimaryCtxRetain(&context, 0) != CUDA_SUCCESS))
    std::abort();
  cuCtxSetCurrent(context);
  if (event == Allocate && bytes != 0 && cuMemAlloc(&blocks[pointer], bytes) != CUDA_SUCCESS)
    throw paddle::memory::allocation::BadAlloc();
  if (event != Free) return;
  if (const auto block = blocks.extract(pointer)) cuMemFree(block.mapped());
}

}  // namespace

void recordEvent(void* self, void* pointer, const void* place, uint64_t bytes,
                 int event) asm(SYMBOL);

void recordEvent(void* self, void* pointer, const void* /*place*/, uint64_t bytes, int event) {
  static const auto next = reinterpret_cast<decltype(&recordEvent)>(dlsym(RTLD_NEXT, SYMBOL));
  mirrorOnGpu(pointer, bytes, static_cast<Event>(event));
  alignas(8) constexpr std::array<int8_t, 16> kFirstGpu{0, 2};
  next(self, pointer, kFirstGpu.data(), bytes, event);
}
