#include "frameworks/pytorch/tensors.h"

#include <cstring>

#include "common/format/dtypes.h"
#include "common/settings.h"
#include "cuda/contexts.h"
#include "frameworks/hook.h"
#include "frameworks/pytorch/thread.h"

namespace cuwhy {
namespace {

constexpr int kCudaDeviceType = 1;

// Read at the first cudaMalloc, by when PyTorch has read it too.
struct TorchCaching {
  const std::string setting = environmentValue("PYTORCH_NO_CUDA_MEMORY_CACHING");
  const bool isOff = !setting.empty() && setting != "0";
};

struct TorchAllocator {
  std::atomic<bool> usesRuntimeCalls = false;  // one for each tensor
  KnownFunction library;                       // only its address range is used
};

// c10::Device
struct Device {
  int8_t type;
  int8_t index;
};

// Called under the allocator's lock, so a free is recorded before its address can be used again.
[[gnu::always_inline]] inline void onUsage(const void* pointer, int64_t bytes, Device device) {
  // A forked worker frees the tensors that it inherited, without ever using CUDA.
  Log* log = Process::current().logIfOpen();
  if (log == nullptr || device.type != kCudaDeviceType) return;
  ownWork([&] {
    if (bytes > 0) {
      beginTensor(*log, pointer, static_cast<uint64_t>(bytes), device.index);
      torchThread.hasMadeNode = false;
    } else {
      endTensor(*log, pointer);
    }
  });
}

bool isFromAllocator(const HookedCall& call) {
  KnownFunction& allocator = processState<TorchAllocator>().library;
  if (allocator.find(call.caller()) != nullptr) return true;
  const uint32_t unloads = unloadCount();
  const auto caller = objectAt(call.caller());
  if (!caller || std::strcmp(caller->soname(), "libc10_cuda.so") != 0) return false;
  allocator.remember(call.caller(), const_cast<void*>(call.caller()), unloads);
  return true;
}

}  // namespace

[[gnu::cold, gnu::noinline]] void onRequestFailed(TensorRequest& request) {
  // PyTorch 1 and the cudaMallocAsync allocator do not announce a refusal.
  Log* log = Process::current().logIfOpen();
  if (log == nullptr || request.isRefusalRecorded ||
      cuwhyThread.failures == request.failuresBefore || !cuwhyThread.wasOutOfMemory) {
    return;
  }
  const bool hasSize = format::findDtype(request.dtype) != nullptr;
  ownWork([&] {
    refuseTensor(*log, hasSize ? denseBytes(request) : format::kUnknown, currentDevice(nullptr));
  });
}

void onRuntimeMalloc(HookedCall& call, void** pointer, size_t bytes) {
  if (processState<TorchCaching>().isOff) onRuntimeMallocAsync(call, pointer, bytes);
}

void onRuntimeMallocAsync(HookedCall& call, void** pointer, size_t bytes) {
  if (!call.succeeded() || bytes == 0 || !isFromAllocator(call)) return;
  processState<TorchAllocator>().usesRuntimeCalls = true;
  beginTensor(*call.log(), *pointer, bytes, call.device());
  torchThread.hasMadeNode = false;
}

void onRuntimeFree(HookedCall& call, void* pointer) {
  if (call.succeeded() && processState<TorchAllocator>().usesRuntimeCalls) {
    call.endBlock(format::Space::Tensor, reinterpret_cast<uintptr_t>(pointer));
  }
}

#define USAGE_HOOK(name, mangled)                                                             \
  SOLE_HOOK(void, name, mangled, void* pointer, int64_t bytes, Word allocated, Word reserved, \
            Word device) {                                                                    \
    onUsage(pointer, bytes, format::load<Device>(format::bytesOf(device)));                   \
    real_##name()(pointer, bytes, allocated, reserved, device);                               \
  }
USAGE_HOOK(reportUsage, "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE")
USAGE_HOOK(reportUsageInVersion1, "_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE")

SOLE_HOOK(void, reportOutOfMemory, "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE",
          uint64_t bytes, Word allocated, Word reserved, Word packedDevice) {
  const auto device = format::load<Device>(format::bytesOf(packedDevice));
  if (Log* log = device.type == kCudaDeviceType ? Process::current().logIfOpen() : nullptr) {
    ownWork([&] { refuseTensor(*log, bytes, device.index); });
  }
  real_reportOutOfMemory()(bytes, allocated, reserved, packedDevice);
}

}  // namespace cuwhy
