// Paddle's StatAllocator wraps each of its allocators, and tells the profiler of every block that
// goes out or comes back. DenseTensor asks it for memory once the shape is set.
#include "record/tensors.h"

#include <algorithm>

#include "cuda/contexts.h"
#include "frameworks/hook.h"
#include "frameworks/paddle/backward.h"
#include "record/process.h"
#include "record/tensor_pool.h"

namespace cuwhy::paddle {

// A hook with a parameter from an unnamed namespace would not be exported.

// phi::Place
struct Place {
  int8_t device;
  int8_t type;

  // A device plugin's memory counts too: nothing is recorded in a process that never calls CUDA.
  bool isOnGpu() const { return type == 2 || type == 9; }
  bool isPossible() const { return type >= 0 && type <= 9 && device >= -1; }
};

enum class MemoryEvent : int { Allocate, Free };

namespace {

constinit TensorPool pool("Paddle", addBackwardState);

constexpr auto kDtypeOf =
    format::dtypeTable({"", "bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64",
                        "int64", "float32", "float64", "complex64", "complex128", "", "float16",
                        "bfloat16", "float8_e4m3fn", "float8_e5m2"});

// common::DDim
struct Dimensions {
  std::array<int64_t, 9> sizes;
  int rank;
};

struct Allocators {
  std::atomic<bool> isOff = false;
  std::atomic<bool> areShapesChecked = false;
  std::atomic<bool> areShapesOff = false;
  // A refusal does not say whose it is. These have served a GPU: an address, and below it the GPU.
  std::array<std::atomic<uint64_t>, 256> onGpu{};

  std::atomic<uint64_t>& entryOf(const void* allocator) {
    return onGpu[reinterpret_cast<uintptr_t>(allocator) * 0x9e3779b97f4a7c15 >> 56];
  }
};

[[gnu::cold, gnu::noinline]] void checkShape(const void* tensor, const Dimensions& dimensions) {
  auto& allocators = processState<Allocators>();
  const auto count = SOLE_FUNCTION(int64_t (*)(const void*), "_ZNK3phi11DenseTensor5numelEv");
  if (count == nullptr || count(tensor) < 2) return;
  uint64_t product = 1;
  for (int i = 0; i < std::min(dimensions.rank, 9); ++i)
    product *= static_cast<uint64_t>(dimensions.sizes[static_cast<size_t>(i)]);
  if (allocators.areShapesChecked.exchange(true) || product == static_cast<uint64_t>(count(tensor)))
    return;
  allocators.areShapesOff = true;
  Process::current().reportLayerOff("shapes", "this Paddle's tensors are not laid out as expected");
}

// Runs `work` with the shape of the tensor that this thread is making, if it is making one.
template <class Work>
void withShape(const Work& work) {
  const auto dimensionsOf =
      SOLE_FUNCTION(const Dimensions* (*)(const void*), "_ZNK3phi11DenseTensor4dimsEv");
  const NewTensor* tensor = thread.newTensor;
  if (tensor == nullptr || dimensionsOf == nullptr) return work();
  const Dimensions& dimensions = *dimensionsOf(tensor->object);
  const auto& allocators = processState<Allocators>();
  if (!allocators.areShapesChecked) checkShape(tensor->object, dimensions);
  if (allocators.areShapesOff || dimensions.rank < 0 || dimensions.rank > 9) return work();
  TensorRequest request{{dimensions.sizes.data(), static_cast<size_t>(dimensions.rank)},
                        kDtypeOf(tensor->dtype)};
  const Scoped scoped(cuwhyThread.tensorRequest, &request);
  work();
}

void onEvent(Log& log, const void* pointer, const Place& place, uint64_t bytes, MemoryEvent event) {
  auto& allocators = processState<Allocators>();
  if (!place.isPossible() && !allocators.isOff.exchange(true))
    Process::current().reportLayerOff("tensors", "this Paddle's places are not as expected");
  if (!place.isOnGpu() || bytes == 0 || allocators.isOff) return;
  if (event == MemoryEvent::Free) return endTensor(log, pointer);
  if (thread.allocator == nullptr) return;
  allocators.entryOf(thread.allocator)
      .store(
          reinterpret_cast<uintptr_t>(thread.allocator) << 8 | static_cast<uint8_t>(place.device),
          std::memory_order_relaxed);
  withShape([&] { beginTensor(log, pointer, bytes, place.device); });
  thread.stackOfNewNode.reset();
}

[[gnu::cold, gnu::noinline]] void onRefusal(uint64_t bytes, uint32_t failuresBefore) {
  Log* log = Process::current().logIfOpen();
  if (log == nullptr) return;
  ownWork([&] {
    auto& allocators = processState<Allocators>();
    const uint64_t known = allocators.entryOf(thread.allocator);
    const bool isKnown = known >> 8 == reinterpret_cast<uintptr_t>(thread.allocator);
    const bool wasRefusedByDriver =
        cuwhyThread.failures != failuresBefore && cuwhyThread.wasOutOfMemory;
    if (allocators.isOff || (!isKnown && !wasRefusedByDriver)) return;
    const int device = isKnown ? static_cast<uint8_t>(known) : currentDevice(nullptr);
    withShape([&] { refuseTensor(*log, bytes, device); });
  });
}

}  // namespace

SOLE_HOOK(void*, allocate, "_ZN6paddle6memory10allocation13StatAllocator12AllocateImplEm",
          const void* allocator, uint64_t bytes) {
  const InPool inPool(pool);
  const Scoped scoped(thread.allocator, allocator);
  OnUnwind guard{[bytes, before = cuwhyThread.failures] { onRefusal(bytes, before); }};
  void* allocation = real_allocate()(allocator, bytes);
  guard.isDone = true;
  return allocation;
}

SOLE_HOOK(void, recordEvent,
          "_ZN6paddle8platform14RecordMemEventC1EPKvRKN3phi5PlaceEmNS4_18TracerMemEventTypeE",
          Word self, const void* pointer, const Place& place, uint64_t bytes, MemoryEvent event) {
  Log* log = Process::current().logIfOpen();
  if (log != nullptr && (event == MemoryEvent::Allocate || event == MemoryEvent::Free))
    ownWork([&] { onEvent(*log, pointer, place, bytes, event); });
  real_recordEvent()(self, pointer, place, bytes, event);
}

SOLE_HOOK(void*, allocateFrom, "_ZN3phi11DenseTensor12AllocateFromEPNS_9AllocatorENS_8DataTypeEmb",
          const void* tensor, Word allocator, uint32_t dtype, Word bytes, bool isFake) {
  const NewTensor made{tensor, dtype};
  const Scoped scoped(thread.newTensor, &made);
  return real_allocateFrom()(tensor, allocator, dtype, bytes, isFake);
}

SOLE_HOOK(void*, mutableData, "_ZN3phi11DenseTensor12mutable_dataERKNS_5PlaceENS_8DataTypeEm",
          const void* tensor, Word place, uint32_t dtype, Word bytes) {
  const NewTensor made{tensor, dtype};
  const Scoped scoped(thread.newTensor, &made);
  return real_mutableData()(tensor, place, dtype, bytes);
}

}  // namespace cuwhy::paddle
