// A device plugin for Paddle whose memory is the CUDA driver's, so that Paddle's real pool lies on
// a simulated GPU. A transformer's kernels only allocate their results. Any other operator runs on
// the CPU, and its results are copied back. The tests compile it against each wheel's own header.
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

// The kinds of a kernel's arguments.
using In = const PD_Tensor*;
using Out = PD_Tensor*;
using Object = const void*;  // a scalar, a list or a text

template <class... Arguments>
void allocateResults(const PD_DeviceContext* context, Arguments... arguments) {
  const auto allocate = [&](auto tensor) {
    if constexpr (std::is_same_v<decltype(tensor), Out>) {
      PD_Status status{};
      const PD_DataType type = tensor ? PD_TensorGetPDDataType(tensor, &status) : UNDEFINED;
      if (type != UNDEFINED) PD_DeviceContextAllocateTensor(context, tensor, 0, type, &status);
    }
  };
  (allocate(arguments), ...);
}

template <class... Arguments>
void addKernels(std::initializer_list<const char*> names) {
  std::vector inputs((std::is_same_v<Arguments, In> + ...), PD_ARG_TYPE_TENSOR);
  std::vector outputs((std::is_same_v<Arguments, Out> + ...), PD_ARG_TYPE_TENSOR);
  for (const char* name : names) {
    for (const PD_DataType type : {FLOAT16, FLOAT32}) {
      PD_RegisterPhiKernel(
          name, "plugin", type, ALL_LAYOUT, inputs.size(), inputs.data(), 0, nullptr,
          outputs.size(), outputs.data(), [](const PD_KernelKey*, PD_Kernel*) {},
          [](PD_KernelContext*) {}, reinterpret_cast<void*>(allocateResults<Arguments...>));
    }
  }
}

void addAllKernels() {
  addKernels<Object, Object, int, Out>({"full"});
  addKernels<Object, int, Object, Object, int, Out>({"uniform"});
  addKernels<In, Out>({"relu", "square"});
  addKernels<In, In, Out>({"add", "relu_grad", "square_grad"});
  addKernels<In, In, In, int, Out, Out>({"add_grad"});
  addKernels<In, In, bool, bool, Out>({"matmul"});
  addKernels<In, In, In, bool, bool, Out, Out>({"matmul_grad"});
  addKernels<In, Object, Out>({"transpose", "transpose_grad"});
  addKernels<In, Object, Object, bool, Out>({"scale"});
  addKernels<In, int, Out>({"softmax"});
  addKernels<In, In, int, Out>({"softmax_grad"});
  addKernels<In, Object, bool, Out>({"mean"});
  addKernels<In, In, Object, bool, bool, Out>({"mean_grad"});
  addKernels<In, In, Object, bool, Object, int, bool, Out, Out>({"dropout"});
  addKernels<In, In, Object, bool, Object, Out>({"dropout_grad"});
  addKernels<In, In, In, float, int, Out, Out, Out>({"layer_norm"});
  addKernels<In, In, In, In, In, In, float, int, Out, Out, Out>({"layer_norm_grad"});
  // It works in place, so its other arguments do not matter.
  addKernels<In, In, In, In, In, In, In, In, In, In>({"adamw"});
}

}  // namespace

extern "C" void InitPlugin(CustomRuntimeParams* parameters) {
  PADDLE_CUSTOM_RUNTIME_CHECK_VERSION(parameters);
  static char name[] = "plugin";
  parameters->device_type = parameters->sub_device_type = name;
  addAllKernels();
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
