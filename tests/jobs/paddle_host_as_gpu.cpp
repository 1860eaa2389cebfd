// Preloaded before the shim: tells it that Paddle's host memory is on GPU 0. Paddle 2.6 does not
// count a device plugin's memory, so this is how its hooks are tested without a GPU.
#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstdlib>

#define SYMBOL "_ZN6paddle8platform14RecordMemEventC1EPKvRKN3phi5PlaceEmNS4_18TracerMemEventTypeE"

void recordEvent(void* self, void* pointer, const void* place, uint64_t bytes,
                 int event) asm(SYMBOL);

void recordEvent(void* self, void* pointer, const void* /*place*/, uint64_t bytes, int event) {
  static const auto next = reinterpret_cast<decltype(&recordEvent)>(dlsym(RTLD_NEXT, SYMBOL));
  // Nothing is recorded in a process that never calls CUDA, as the CPU wheel does not.
  static const int started =
      reinterpret_cast<int (*)(unsigned)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit"))(0);
  if (started != 0) std::abort();
  alignas(8) constexpr std::array<int8_t, 16> kFirstGpu{0, 2};
  next(self, pointer, kFirstGpu.data(), bytes, event);
}
