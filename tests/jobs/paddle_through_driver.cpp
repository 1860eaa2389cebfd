// Preloaded into Paddle 2.6's GPU wheel, whose static runtime cannot start on the simulator. This
// replaces the functions of Paddle's through which its pool calls that runtime. The pool, its
// flags and its error text stay Paddle's own. No kernel can run.
#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>

namespace {

uint64_t taken = 0;

void enterContext() {
  CUcontext context = nullptr;
  if (cuCtxGetCurrent(&context) == CUDA_SUCCESS && context != nullptr) return;
  if (cuDevicePrimaryCtxRetain(&context, 0) != CUDA_SUCCESS ||
      cuCtxSetCurrent(context) != CUDA_SUCCESS)
    std::abort();
}

// What Paddle has made of FLAGS_gpu_memory_limit_mb.
uint64_t limit() {
  void* paddle = dlopen("libpaddle.so", RTLD_LAZY | RTLD_NOLOAD);
  const uint64_t bytes = reinterpret_cast<uint64_t (*)(int)>(
      dlsym(paddle, "_ZN6paddle8platform20RecordedGpuLimitSizeEi"))(0);
  return bytes != 0 ? bytes : UINT64_MAX;
}

}  // namespace

void readProperties() asm("_ZN3phi17InitGpuPropertiesENS_5PlaceEPiS1_S1_S1_S1_S1_PSt5arrayIiLm3EE");
void readProperties() {}

struct Stream {
  std::array<char, 16> place;
  CUstream handle;
  bool isOwned;
};

void makeStream(Stream* self) asm("_ZN3phi10CUDAStreamC1ERKNS_5PlaceEiRKNS0_10StreamFlagE");
void makeStream(Stream* self) { *self = {{}, CU_STREAM_LEGACY, false}; }

namespace phi::backends::gpu {

int GetGPUDeviceCount() { return cuInit(0) == CUDA_SUCCESS ? 1 : 0; }
int GetCurrentDeviceId() { return 0; }
void SetDeviceId(int /*device*/) {}

}  // namespace phi::backends::gpu

namespace paddle::platform {

int RecordedGpuMalloc(void** block, size_t bytes, int /*device*/, bool /*isManaged*/) {
  if (taken + bytes > limit()) return CUDA_ERROR_OUT_OF_MEMORY;
  enterContext();
  const CUresult status = cuMemAlloc(reinterpret_cast<CUdeviceptr*>(block), bytes);
  if (status == CUDA_SUCCESS) taken += bytes;
  return status;
}

void RecordedGpuFree(void* block, size_t bytes, int /*device*/) {
  cuMemFree(reinterpret_cast<CUdeviceptr>(block));
  taken -= bytes;
}

// True if the limit is below the GPU's size.
bool RecordedGpuMemGetInfo(size_t* free, size_t* total, size_t* freeOnGpu, size_t* sizeOfGpu,
                           int /*device*/) {
  enterContext();
  cuMemGetInfo(freeOnGpu, sizeOfGpu);
  *free = std::min(*freeOnGpu, limit() - taken);
  *total = std::min(*sizeOfGpu, limit());
  return *total < *sizeOfGpu;
}

}  // namespace paddle::platform
