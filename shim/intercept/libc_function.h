// The real one of a C library function that the shim hooks.
#pragma once

#include <atomic>

#include "intercept/elf_object.h"

#define CUWHY_EXPORT extern "C" __attribute__((visibility("default")))

#define REAL_LIBC(name)                                                                   \
  ([] {                                                                                   \
    static std::atomic<void*> cached;                                                     \
    return reinterpret_cast<decltype(&::name)>(::cuwhy::findLibcFunction(cached, #name)); \
  }())

namespace cuwhy {

inline void* findLibcFunction(std::atomic<void*>& cached, const char* name) {
  void* address = cached.load(std::memory_order_relaxed);
  if (address == nullptr) {
    address = findNextInStartupObjects(name);
    cached.store(address, std::memory_order_relaxed);
  }
  return address;
}

}  // namespace cuwhy
