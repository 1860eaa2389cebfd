// A driver whose allocator is malloc, so that scripts/bench can give cuwhy and heaptrack the same
// work to record. The simulator makes two system calls for each block.
#include <cuda.h>

#include <cstdlib>

namespace {

int primary;
thread_local CUcontext current;

template <class T>
CUresult give(T* result, T value) {
  *result = value;
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) { return give(count, 1); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) {
  return give(bytes, size_t{8} << 30);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  return give(context, reinterpret_cast<CUcontext>(&primary));
}
CUresult cuCtxSetCurrent(CUcontext context) { return give(&current, context); }
CUresult cuCtxGetCurrent(CUcontext* context) { return give(context, current); }
CUresult cuCtxGetDevice(CUdevice* device) { return give(device, 0); }

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return give(address, reinterpret_cast<CUdeviceptr>(std::malloc(bytes)));
}

CUresult cuMemFree(CUdeviceptr address) {
  std::free(reinterpret_cast<void*>(address));
  return CUDA_SUCCESS;
}
