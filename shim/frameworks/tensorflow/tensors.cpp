// TensorFlow has one BFCAllocator for each GPU. A Tensor's constructor tells the shape, and the
// profiler's note on the thread tells the operator. An element-wise kernel takes its block first,
// and makes the Tensor once it has been launched.
#include "record/tensors.h"

#include <cstdlib>

#include "cuda/driver.h"
#include "frameworks/hook.h"
#include "record/origin.h"
#include "record/process.h"
#include "record/tensor_pool.h"

namespace cuwhy::tensorflow {
namespace {

constinit TensorPool pool("TensorFlow");

constexpr auto kDtypeOf = format::dtypeTable(
    {"",         "float32",   "float64", "int32",       "uint8",        "int16",   "int8",
     "",         "complex64", "int64",   "bool",        "qint8",        "quint8",  "qint32",
     "bfloat16", "",          "",        "uint16",      "complex128",   "float16", "",
     "",         "uint32",    "uint64",  "float8_e5m2", "float8_e4m3fn"});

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
constinit thread_local Result* newResult __attribute__((tls_model("initial-exec"))){};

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

// The note begins with the name. A constructor's symbol shows that this is a std::string_view.
std::string_view runningOperator(const void* library) {
#define NOTE "_ZN3tsl8profiler27ScopedMemoryDebugAnnotation"
  const auto note = NEAREST_FUNCTION(const std::string_view* (*)(),
                                     NOTE "27ThreadMemoryDebugAnnotationEv", library);
  const void* constructor =
      NEAREST_FUNCTION(void*, NOTE "C2ESt17basic_string_viewIcSt11char_traitsIcEE", library);
  constexpr size_t kLongestName = 1000;
  return note != nullptr && constructor != nullptr && note()->size() <= kLongestName ? *note() : "";
}

// Runs `work` with what is known of the block that this thread is asking for.
template <class Work>
void withRequest(const void* library, const Work& work) {
#define SHAPE "_ZNK10tensorflow15TensorShapeBaseINS_11TensorShapeEE"
  const auto rankOf = NEAREST_FUNCTION(int (*)(const void*), SHAPE "4dimsEv", library);
  const auto sizeOf = NEAREST_FUNCTION(int64_t (*)(const void*, int), SHAPE "8dim_sizeEi", library);
  std::array<int64_t, 16> sizes{};
  const int rank = newTensor != nullptr && rankOf != nullptr && sizeOf != nullptr
                       ? rankOf(newTensor->shape)
                       : -1;
  const TensorLabel label{.name = runningOperator(library),
                          .hasShape = rank >= 0 && rank <= std::ssize(sizes)};
  TensorRequest request{.label = &label};
  if (label.hasShape) {
    for (int i = 0; i < rank; ++i) sizes[static_cast<size_t>(i)] = sizeOf(newTensor->shape, i);
    request.sizes = {sizes.data(), static_cast<size_t>(rank)};
    request.dtype = kDtypeOf(newTensor->dtype);
  }
  const Scoped scoped(cuwhyThread.tensorRequest, &request);
  work();
}

// With the shape of `newTensor`, if that has the result's size.
void recordWaitingResult() {
  if (waiting.block == nullptr) return;
  const Result result = std::exchange(waiting, {});
  Log* log = Process::current().logIfOpen();
  if (log == nullptr) return;
  ownWork([&] {
    withRequest(result.library, [&] {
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

// `retries` is the first of the request's attributes. It is off for memory that the caller can do
// without.
NEAREST_HOOK(void*, allocate, "_ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE",
             const void* object, Word alignment, uint64_t bytes, const char& retries) {
  const void* library = vtableOf(object);
  GpuAllocator* allocator = findAllocator(object);
  if (allocator == nullptr || bytes == 0)
    return real_allocate(library)(object, alignment, bytes, retries);
  const InPool inPool(pool);
  void* block = real_allocate(library)(object, alignment, bytes, retries);
  Log* log = Process::current().logIfOpen();
  if (log == nullptr || (block == nullptr && retries == 0)) return block;
  ownWork([&] {
    withRequest(library, [&] {
      if (block == nullptr)
        return refuseTensor(*log, bytes, allocator->device, {{"limit", allocator->limit}});
      const uint64_t whole = sizeOfBlock(object, block, bytes);
      const int device = deviceOf(*allocator, block);
      if (newResult == nullptr) return beginTensor(*log, block, whole, device);
      *newResult = {block, library, bytes, whole, device, recordOrigin(*log, false)};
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
  const Scoped scoped(newResult, &waiting);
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
