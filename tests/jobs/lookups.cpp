// Starts NVIDIA's real runtime, and prints what each of its driver lookups gave:
//   NAME  the driver's symbol  the hook that stands in for it, or "-"
// The runtime is linked in, or is the one inside the cuBLAS that is named as the argument.
#include <dlfcn.h>

#include <cstdint>
#include <cstdio>
#include <cstring>

extern "C" int cudaGetDeviceCount(int* count);

namespace {

using Dlsym = void* (*)(void*, const char*);
using LookUp = int (*)(const char*, void**, int, uint64_t, int*);

LookUp throughShim;
LookUp direct;

void* watch(const char* name, void* given, void* real);

int spyLookUp(const char* name, void** function, int version, uint64_t flags, int* /*outcome*/) {
  const int status = throughShim(name, function, version, flags, nullptr);
  void* real = nullptr;
  direct(name, &real, version, flags, nullptr);
  if (status == 0 && real != nullptr) *function = watch(name, *function, real);
  return status;
}

void* watch(const char* name, void* given, void* real) {
  Dl_info driver{};
  Dl_info hook{};
  dladdr(real, &driver);
  // Each hook has 512 bytes of entry points, and the first carries its exported name.
  if (given != real) {
    dladdr(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(given) & ~uintptr_t{511}), &hook);
  }
  std::printf("%s %s %s\n", name, driver.dli_sname, given != real ? hook.dli_sname : "-");
  if (std::strncmp(name, "cuGetProcAddress", 16) != 0) return given;
  throughShim = reinterpret_cast<LookUp>(given);
  direct = reinterpret_cast<LookUp>(real);
  return reinterpret_cast<void*>(&spyLookUp);
}

}  // namespace

// The runtime's lookups come here first, because the program is searched before the shim.
extern "C" __attribute__((visibility("default"))) void* dlsym(void* handle,
                                                              const char* name) noexcept {
  static const auto libcs = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"));
  static const auto shims = reinterpret_cast<Dlsym>(libcs(RTLD_NEXT, "dlsym"));
  void* given = shims(handle, name);
  return given != nullptr && std::strncmp(name, "cu", 2) == 0 &&
                 std::strncmp(name, "cublas", 6) != 0
             ? watch(name, given, libcs(handle, name))
             : given;
}

int main(int argc, char** argv) {
  int status = 0;
  if (argc > 1) {
    void* cublas = dlopen(argv[1], RTLD_NOW);
    void* handle = nullptr;
    if (cublas == nullptr) return 2;
    status = reinterpret_cast<int (*)(void**)>(dlsym(cublas, "cublasCreate_v2"))(&handle);
  } else {
    int count = 0;
    status = cudaGetDeviceCount(&count);
  }
  std::fprintf(stderr, "status %d\n", status);
  return status == 0 ? 0 : 1;
}
