// A device plugin for Paddle whose memory is the CUDA driver's, so that Paddle's real pool lies on
// a simulated GPU. Each operator runs on the CPU, and its results are copied back. Those that the
// CPU lacks only allocate their results. The tests compile it against each wheel's own header.
#include <cuda.h>

#include <cstring>
#include <type_traits>
#include <vector>

#include "paddle/phi/backends/device_ext.h"
#include "paddle/phi/capi/include/c_kernel_registry.h"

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

using In = const PD_Tensor*;
using Out = PD_Tensor*;

template <class... Arguments>
void allocateResults(const PD_DeviceContext* context, Arguments... arguments) {
  const auto allocate = [&](auto tensor) {
    if constexpr (std::is_same_v<decltype(tensor), Out>) {
      PD_Status status{};
      if (tensor == nullptr) return;
      const PD_DataType type = PD_TensorGetPDDataType(tensor, &status);
      PD_DeviceContextAllocateTensor(context, tensor, 0, type, &status);
    }
  };
  (allocate(arguments), ...);
}

template <class... Arguments>
void addKernel(const char* name, PD_DataType type = FLOAT16) {
  std::vector inputs((std::is_same_v<Arguments, In> + ...), PD_ARG_TYPE_TENSOR);
  std::vector outputs((std::is_same_v<Arguments, Out> + ...), PD_ARG_TYPE_TENSOR);
  PD_RegisterPhiKernel(
      name, "plugin", type, ALL_LAYOUT, inputs.size(), inputs.data(), 0, nullptr, outputs.size(),
      outputs.data(), [](const PD_KernelKey*, PD_Kernel*) {}, [](PD_KernelContext*) {},
      reinterpret_cast<void*>(allocateResults<Arguments...>));
}

void addKernels() {
  addKernel<In, In, bool, bool, Out>("matmul");
  addKernel<In, In, In, bool, bool, Out, Out>("matmul_grad");
  addKernel<In, In, Out>("add");
  addKernel<In, In, In, int, Out, Out>("add_grad");
  addKernel<In, Out>("relu");
  addKernel<In, In, Out>("relu_grad");
  // Gradients are added up and zeroed by these, with no copy to the CPU.
  addKernel<const void*, const void*, int, Out>("full", FLOAT32);
  addKernel<In, In, Out>("add", FLOAT32);
}

}  // namespace

extern "C" void InitPlugin(CustomRuntimeParams* parameters) {
  PADDLE_CUSTOM_RUNTIME_CHECK_VERSION(parameters);
  static char name[] = "plugin";
  parameters->device_type = parameters->sub_device_type = name;
  addKernels();
  C_DeviceInterface& device = *parameters->interface;
  doNothingIn(device.set_device, device.init_device, device.deinit_device, device.destroy_stream,
              device.destroy_event, device.record_event, device.query_event,
              device.stream_wait_event, device.synchronize_device, device.synchronize_stream,
              device.synchronize_event, device.memory_copy_h2d, device.memory_copy_d2d);
  doNothingIn(device.xccl_get_unique_id, device.xccl_destroy_comm, device.xccl_all_reduce,
              device.xccl_broadcast, device.xccl_reduce, device.xccl_all_gather,
              device.xccl_reduce_scatter, device.xccl_group_start, device.xccl_group_end);
  answerIn<8>(device.xccl_get_unique_id_size);
  answerIn<1>(device.xccl_comm_init_rank);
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
