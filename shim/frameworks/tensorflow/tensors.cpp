// TensorFlow has one BFCAllocator for each GPU. A Tensor's constructor tells the shape, and the
// profiler's note on the thread tells the operator. An element-wise kernel takes its block first,
// and makes the Tensor once it has been launched.
#include "record/tensors.h"

#include <cstdlib>

#include "cuda/driver.h"
#include "frameworks/hook.h"
#include "frameworks/tensorflow/passes.h"
#include "frameworks/tensorflow/shapes.h"
#include "record/origin.h"
#include "record/process.h"
#include "record/tensor_pool.h"

namespace cuwhy::tensorflow {
namespace {

constinit TensorPool pool("TensorFlow");

struct NewTensor {
  const void* shape;
  uint32_t dtype;
};

constinit thread_local const NewTensor* newTensor __attribute__((tls_model("initial-exec"))){};

// An element-wise kernel's result, which is recorded when its shape is known.
struct Result {
  const void* block = nullptr;
  const void* library = nullptr;
  uint64_t askedBytes = 0;
  uint64_t bytes = 0;
  int device = 0;
  format::Origin origin{};
};

constinit thread_local Result waiting __attribute__((tls_model("initial-exec"))){};
constinit thread_local const KernelCall* kernelCall __attribute__((tls_model("initial-exec"))){};

struct GpuAllocator {
  std::atomic<const void*> object = nullptr;
  uint64_t limit = 0;
  std::atomic<int> device = 0;  // TensorFlow's own number, until the driver has been asked
  std::atomic<bool> isDeviceChecked = false;
};

// They are made before the first CUDA call is recorded, and a forked child has them too.
std::array<GpuAllocator, format::kMaxDevices> gpuAllocators;
std::atomic<size_t> gpuAllocatorCount = 0;

GpuAllocator* findAllocator(const void* object) {
  for (size_t i = 0; i < std::min(gpuAllocatorCount.load(), gpuAllocators.size()); ++i) {
    if (gpuAllocators[i].object == object) return &gpuAllocators[i];
  }
  return nullptr;
}

// A job may hide some GPUs from TensorFlow, or split one in several.
int deviceOf(GpuAllocator& allocator, const void* block) {
  if (allocator.isDeviceChecked) return allocator.device;
  if (int device = 0; DRIVER_CALL(nullptr, cuPointerGetAttribute, , 4000)(
                          &device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                          reinterpret_cast<CUdeviceptr>(block)) == CUDA_SUCCESS)
    allocator.device = device;
  allocator.isDeviceChecked = true;
  return allocator.device;
}

// Runs `work` with what is known of the block that this thread is asking for.
template <class Work>
void withRequest(const void* library, bool isTrial, const Work& work) {
  const auto sizes = newTensor != nullptr ? sizesOf(newTensor->shape, library) : std::nullopt;
  const TensorLabel label{.name = isTrial ? format::kAutotuning : runningOperator(library).name,
                          .hasShape = sizes.has_value()};
  TensorRequest request{.label = &label};
  if (sizes) {
    request.sizes = *sizes;
    request.dtype = kDtypeOf(newTensor->dtype);
  }
  const Scoped scoped(cuwhyThread.tensorRequest, &request);
  work();
}

[[gnu::cold, gnu::noinline]] void refuse(Log& log, const GpuAllocator& allocator, uint64_t bytes,
                                         const void* library) {
  TensorRequest& request = *cuwhyThread.tensorRequest;
  TensorLabel label = *request.label;
  const auto result = kernelCall != nullptr
                          ? resultOf(*kernelCall, std::string(label.name), library)
                          : std::nullopt;
  if (result) {
    label = {.name = label.name, .dtype = result->width};
    request = {.sizes = result->sizes, .dtype = result->dtype, .label = &label};
  }
  refuseTensor(log, bytes, allocator.device, {{"limit", allocator.limit}},
               flagsOfNextTensor(library, recordOrigin(log, false).pythonStack != 0));
}

// With the shape of `newTensor`, if that has the result's size.
void recordWaitingResult() {
  if (waiting.block == nullptr) return;
  const Result result = std::exchange(waiting, {});
  Log* log = Process::current().logIfOpen();
  if (log == nullptr) return;
  ownWork([&] {
    withRequest(result.library, false, [&] {
      TensorRequest& request = *cuwhyThread.tensorRequest;
      const TensorLabel shapeless{.name = request.label->name, .hasShape = false};
      if (denseBytes(request) != result.askedBytes) request = {.label = &shapeless};
      beginTensor(*log, result.origin, reinterpret_cast<uintptr_t>(result.block), result.bytes,
                  result.device);
    });
  });
}

// With what was too small to split off, as get_memory_info counts it.
uint64_t sizeOfBlock(const void* allocator, const void* block, uint64_t asked) {
  const auto size =
      NEAREST_FUNCTION(uint64_t (*)(const void*, const void*),
                       "_ZNK3tsl12BFCAllocator13AllocatedSizeEPKv", vtableOf(allocator));
  return size != nullptr ? size(allocator, block) : asked;
}

void noteAllocator(const void* object, uint64_t limit, const std::string& name) {
  if (GpuAllocator* earlier = findAllocator(object)) earlier->object = nullptr;
  if (!name.starts_with("GPU_")) return;
  if (const size_t index = gpuAllocatorCount++; index < gpuAllocators.size()) {
    GpuAllocator& added = gpuAllocators[index];
    added.limit = limit;
    added.device = static_cast<int>(std::strtol(name.c_str() + 4, nullptr, 10));
    added.object = object;
  }
}

}  // namespace

#define ALLOCATOR_HOOK(name, kind)                                                            \
  NEAREST_HOOK(void, name,                                                                    \
               "_ZN3tsl12BFCAllocator" kind                                                   \
               "ESt10unique_ptrINS_12SubAllocatorESt14default_deleteIS2_EEmRKNSt7__cxx1112ba" \
               "sic_stringIcSt11char_traitsIcESaIcEEERKNS0_7OptionsE",                        \
               const void* object, Word source, uint64_t limit, const std::string& title,     \
               Word options) {                                                                \
    real_##name(__builtin_return_address(0))(object, source, limit, title, options);          \
    const KeepErrno keepErrno;                                                                \
    noteAllocator(object, limit, title);                                                      \
  }
ALLOCATOR_HOOK(makeAllocator, "C1")
ALLOCATOR_HOOK(makeAllocatorAsBase, "C2")

// `retries` is the first of the request's attributes. It is off for memory that an operator can do
// without, and for XLA's trials of its kernels, of which one at least must succeed.
NEAREST_HOOK(void*, allocate, "_ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE",
             const void* object, Word alignment, uint64_t bytes, const char& retries) {
  const void* library = vtableOf(object);
  GpuAllocator* allocator = findAllocator(object);
  if (allocator == nullptr || bytes == 0)
    return real_allocate(library)(object, alignment, bytes, retries);
  const InPool inPool(pool);
  void* block = real_allocate(library)(object, alignment, bytes, retries);
  Log* log = Process::current().logIfOpen();
  if (log == nullptr) return block;
  ownWork([&] {
    const bool isTrial = retries == 0 && runningOperator(library).name.empty();
    if (block == nullptr && retries == 0 && !isTrial) return;
    withRequest(library, isTrial, [&] {
      if (block == nullptr) return refuse(*log, *allocator, bytes, library);
      const uint64_t whole = sizeOfBlock(object, block, bytes);
      const int device = deviceOf(*allocator, block);
      format::Origin origin = recordOrigin(*log, false);
      origin.flags |= flagsOfNextTensor(library, origin.pythonStack != 0);
      if (kernelCall == nullptr)
        return beginTensor(*log, origin, reinterpret_cast<uintptr_t>(block), whole, device);
      waiting = {block, library, bytes, whole, device, origin};
    });
  });
  return block;
}

NEAREST_HOOK(void, release, "_ZN3tsl12BFCAllocator13DeallocateRawEPv", const void* object,
             void* block) {
  if (block == waiting.block) recordWaitingResult();
  Log* log = Process::current().logIfOpen();
  if (log != nullptr && block != nullptr && findAllocator(object) != nullptr)
    ownWork([&] { endTensor(*log, block); });
  real_release(vtableOf(object))(object, block);
}

// A block that proves to be scratch memory is recorded at the next of these calls, or its release.
SOLE_HOOK(void*, allocateForKernel, "_mlir_ciface_tf_alloc", Word context, Word count, Word size,
          Word output, Word inputCount, Word inputs) {
  recordWaitingResult();
  const KernelCall call{context, count, size};
  const Scoped scoped(kernelCall, &call);
  return real_allocateForKernel()(context, count, size, output, inputCount, inputs);
}

SOLE_HOOK(void, wrapBlock,
          "_ZN10tensorflow6TensorC1ENS_8DataTypeERKNS_11TensorShapeEPNS_12TensorBufferE",
          Word tensor, uint32_t dtype, const void* shape, Word buffer) {
  const NewTensor made{shape, dtype};
  const Scoped scoped(newTensor, &made);
  recordWaitingResult();
  real_wrapBlock()(tensor, dtype, shape, buffer);
}

// One of the constructors has no last argument, and ignores it.
#define TENSOR_HOOK(name, rest)                                                                   \
  NEAREST_HOOK(void, name,                                                                        \
               "_ZN10tensorflow6TensorC1EPN3tsl9AllocatorENS_8DataTypeERKNS_11TensorShapeE" rest, \
               Word tensor, Word allocator, uint32_t dtype, const void* shape, Word attributes) { \
    const NewTensor made{shape, dtype};                                                           \
    const Scoped scoped(newTensor, &made);                                                        \
    real_##name(__builtin_return_address(0))(tensor, allocator, dtype, shape, attributes);        \
  }
TENSOR_HOOK(makeTensor, "")
TENSOR_HOOK(makeTensorWithAttributes, "RKNS1_20AllocationAttributesE")

}  // namespace cuwhy::tensorflow
