// Prints what the loader and errno say around CUDA calls. It must be the same under cuwhy.
#include <dlfcn.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <stdexcept>

namespace {

void show(const char* what) {
  const char* error = dlerror();
  std::printf("%s: %s\n", what, error != nullptr ? error : "no error");
}

}  // namespace

int main() {
  for (const char* name : {"cuMemAlloc_v2", "cublasLtMatmul", "cudaMalloc"}) {
    std::printf("%s before loading: %d\n", name, dlsym(RTLD_DEFAULT, name) != nullptr ? 1 : 0);
    show("probe");
  }
  for (int round = 0; round < 30; ++round) {
    void* driver = dlopen("libcuda.so.1", RTLD_NOW);
    const auto allocate =
        reinterpret_cast<int (*)(uint64_t*, uint64_t)>(dlsym(driver, "cuMemAlloc_v2"));
    show("found");
    std::printf("missing: %d\n", dlsym(driver, "cuMemCreate") == nullptr ? 1 : 0);
    uint64_t address = 0;
    errno = 0;
    const int status = allocate(&address, round % 2 == 0 ? 1024 : uint64_t{1} << 40);
    std::printf("status %d errno %d\n", status, errno);
    show("left from before the call");
    try {
      allocate(&address, 13);
    } catch (const std::runtime_error& error) {
      std::printf("caught %s\n", error.what());
    }
    dlclose(driver);
  }
}
