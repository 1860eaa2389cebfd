// Somebody else's preloaded library, which finds the next definitions with RTLD_NEXT.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>

extern "C" int cuMemAlloc_v2(uint64_t* address, size_t bytes) {
  dprintf(STDOUT_FILENO, "interposer saw %zu\n", bytes);
  return reinterpret_cast<decltype(&cuMemAlloc_v2)>(dlsym(RTLD_NEXT, "cuMemAlloc_v2"))(address,
                                                                                       bytes);
}

// This would call itself for ever if the lookup seemed to come from the shim.
extern "C" pid_t getpgid(pid_t pid) noexcept {
  return reinterpret_cast<decltype(&getpgid)>(dlsym(RTLD_NEXT, "getpgid"))(pid);
}
