#include "cuda/contexts.h"

#include <map>
#include <set>

#include "cuda/driver.h"

namespace cuwhy {
namespace {

struct Contexts {
  std::mutex mutex;
  std::set<CUcontext> created;
  std::map<CUdevice, int> primaryUsers;
};

// A primary context is torn down by its device's number, so that is its name too.
uint64_t primaryContextOf(int device) { return static_cast<uint64_t>(std::max(device, 0)) + 1; }

int addPrimaryUsers(CUdevice device, int count) {
  auto& contexts = processState<Contexts>();
  const std::scoped_lock lock(contexts.mutex);
  return contexts.primaryUsers[device] += count;
}

}  // namespace

int currentDevice(const void* anchor) {
  // Asking without a context would put an error in the driver's log.
  CUcontext context = nullptr;
  if (DRIVER_CALL(anchor, cuCtxGetCurrent, , 4000)(&context) == CUDA_SUCCESS &&
      context == nullptr) {
    return format::kNoDevice;
  }
  CUdevice device = 0;
  const CUresult status = DRIVER_CALL(anchor, cuCtxGetDevice, , 2000)(&device);
  return status == CUDA_SUCCESS ? device : format::kNoDevice;
}

uint64_t currentContext(HookedCall& call) {
  CUcontext context = nullptr;
  DRIVER_CALL(call.real(), cuCtxGetCurrent, , 4000)(&context);
  const int device = call.device();
  auto& contexts = processState<Contexts>();
  const std::scoped_lock lock(contexts.mutex);
  return contexts.created.contains(context) ? reinterpret_cast<uintptr_t>(context)
                                            : primaryContextOf(device);
}

void onPrimaryRetain(HookedCall& call, CUcontext* /*pctx*/, CUdevice dev) {
  call.setDevice(dev);
  if (call.succeeded()) addPrimaryUsers(dev, 1);
}

void onPrimaryRelease(HookedCall& call, CUdevice dev) {
  call.setDevice(dev);
  if (!call.succeeded()) return;
  // The driver's answer is the better one: a library can retain the context by a private route.
  const int users = addPrimaryUsers(dev, -1);
  unsigned flags = 0;
  int isActive = 0;
  if (DRIVER_CALL(call.real(), cuDevicePrimaryCtxGetState, , 7000)(dev, &flags, &isActive) !=
      CUDA_SUCCESS) {
    isActive = users > 0 ? 1 : 0;
  }
  if (isActive == 0) call.endContext(primaryContextOf(dev));
}

void onPrimaryReset(HookedCall& call, CUdevice dev) {
  call.setDevice(dev);
  if (call.succeeded()) call.endContext(primaryContextOf(dev));
}

void onContextCreate(HookedCall& call, CUcontext* pctx) {
  call.setDevice(static_cast<int>(call.argument("dev")));
  if (!call.succeeded()) return;
  auto& contexts = processState<Contexts>();
  const std::scoped_lock lock(contexts.mutex);
  contexts.created.insert(*pctx);
}

void onContextDestroy(HookedCall& call, CUcontext ctx) {
  if (!call.succeeded()) return;
  call.endContext(reinterpret_cast<uintptr_t>(ctx));
  auto& contexts = processState<Contexts>();
  const std::scoped_lock lock(contexts.mutex);
  contexts.created.erase(ctx);
}

}  // namespace cuwhy
