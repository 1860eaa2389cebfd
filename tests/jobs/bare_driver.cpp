// A driver that shares nothing with the simulator, and is awkward in ways that the headers allow:
// it has few functions, hands out pointers that are not its exports, has forms of cuMemAlloc older
// and newer than the hooked one, and uses dlsym and errno itself.
#include <dlfcn.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <stdexcept>

namespace {

constexpr int kOutOfMemory = 2;
constexpr uint64_t kTotal = uint64_t{1} << 30;
uint64_t used = 0;

int allocate(uint64_t* address, uint64_t bytes) {
  if (bytes == 13) throw std::runtime_error("from the driver");
  errno = EDOM;
  if (bytes > kTotal - used) return kOutOfMemory;
  *address = 0x10000000000 + used;
  used += bytes;
  return 0;
}

int allocate32(uint32_t* address, uint32_t /*bytes*/) {
  *address = 32;
  return 0;
}

int allocateInFuture(uint64_t /*flags*/, uint64_t* address) {
  *address = 99;
  return 0;
}

int getInfo(uint64_t* free, uint64_t* total) {
  *free = kTotal - used;
  *total = kTotal;
  return 0;
}

}  // namespace

extern "C" {

int cuInit(unsigned /*flags*/) {
  void* self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  return dlsym(self, "cuMemAlloc_v2") != nullptr && dlsym(RTLD_NEXT, "malloc") != nullptr ? 0 : 999;
}

int cuMemAlloc(uint32_t* address, uint32_t bytes) { return allocate32(address, bytes); }
int cuMemAlloc_v2(uint64_t* address, uint64_t bytes) { return allocate(address, bytes); }
int cuMemAlloc_v3(uint64_t flags, uint64_t* address) { return allocateInFuture(flags, address); }

// A status that no header has, for an address that it never gave.
int cuMemFree_v2(uint64_t address) { return address >= 0x10000000000 ? 0 : 4242; }

int cuMemAllocAsync(uint64_t* address, uint64_t bytes, void* /*stream*/) {
  return allocate(address, bytes);
}

int cuGetProcAddress(const char* name, void** function, int version, uint64_t /*flags*/) {
  *function = nullptr;
  if (std::strcmp(name, "cuMemGetInfo") == 0) *function = reinterpret_cast<void*>(&getInfo);
  if (std::strcmp(name, "cuMemAlloc") == 0) {
    // 5000 stands for a driver that answers with an older form than the version implies.
    *function = version == 5000   ? dlsym(RTLD_DEFAULT, "cuMemAlloc")
                : version < 3020  ? reinterpret_cast<void*>(&allocate32)
                : version < 14000 ? reinterpret_cast<void*>(&allocate)
                                  : reinterpret_cast<void*>(&allocateInFuture);
  }
  return *function != nullptr ? 0 : 500;
}
}
