// A device plugin for Paddle whose memory is the CUDA driver's, so that Paddle's real pool lies on
// a simulated GPU. It has no kernels: each operator runs on the CPU, and its results are copied
// back. The tests compile it against each wheel's own header.
#include <cuda.h>

#include <cstring>

#include "paddle/phi/backends/device_ext.h"

namespace {

void useContext() {
  static CUcontext context = [] {
    CUcontext primary = nullptr;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&primary, 0);
    return primary;
  }();
  cuCtxSetCurrent(context);
}

template <class... Functions>
void doNothingIn(Functions&... functions) {
  ((functions = [](auto... /*arguments*/) { return C_SUCCESS; }), ...);
}

// For a function whose last argument is where its answer goes.
template <auto kAnswer, class... Arguments>
void answerIn(C_Status (*&function)(Arguments...)) {
  function = [](Arguments... arguments) {
    auto* answer = (static_cast<void>(0), ..., arguments);
    const size_t value = kAnswer;
    std::memcpy(answer, &value, sizeof *answer);
    return C_SUCCESS;
  };
}

}  // namespace

extern "C" void InitPlugin(CustomRuntimeParams* parameters) {
  PADDLE_CUSTOM_RUNTIME_CHECK_VERSION(parameters);
  static char name[] = "plugin";
  parameters->device_type = parameters->sub_device_type = name;
  C_DeviceInterface& device = *parameters->interface;
  doNothingIn(device.set_device, device.init_device, device.deinit_device, device.destroy_stream,
              device.destroy_event, device.record_event, device.query_event,
              device.stream_wait_event, device.synchronize_device, device.synchronize_stream,
              device.synchronize_event, device.memory_copy_h2d, device.memory_copy_d2d);
  answerIn<0>(device.get_device);
  answerIn<0>(device.get_device_list);
  answerIn<1>(device.get_device_count);
  answerIn<1>(device.create_stream);
  answerIn<1>(device.create_event);
  answerIn<256>(device.device_min_chunk_size);
  device.memory_copy_d2h = [](C_Device, void* host, const void*, size_t bytes) {
    std::memset(host, 0, bytes);
    return C_SUCCESS;
  };
  device.device_memory_allocate = [](C_Device, void** pointer, size_t bytes) {
    useContext();
    *pointer = nullptr;
    // Paddle takes a null pointer to mean that there is no room.
    cuMemAlloc(reinterpret_cast<CUdeviceptr*>(pointer), bytes);
    return C_SUCCESS;
  };
  device.device_memory_deallocate = [](C_Device, void* pointer, size_t) {
    useContext();
    return cuMemFree(reinterpret_cast<CUdeviceptr>(pointer)) == 0 ? C_SUCCESS : C_FAILED;
  };
  device.device_memory_stats = [](C_Device, size_t* total, size_t* free) {
    useContext();
    return cuMemGetInfo(free, total) == 0 ? C_SUCCESS : C_FAILED;
  };
}
