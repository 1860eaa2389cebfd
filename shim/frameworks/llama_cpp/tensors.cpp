// ggml takes one buffer from the driver for the weights, one for the KV cache and one to compute
// in, and lays named tensors into them. Those of a compute buffer overlap, so it counts as one.
#include "record/tensors.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <vector>

#include "frameworks/hook.h"
#include "record/process.h"
#include "record/tensor_pool.h"

// One of ggml's public functions, from the copy that `library` uses.
#define GGML(Result, name, ...) \
  callOrZero<Result>(NEAREST_FUNCTION(void*, "ggml_" #name, library), __VA_ARGS__)

namespace cuwhy::ggml {

// The start of a ggml_tensor.
struct Tensor {
  int type;
  const void* buffer;
  std::array<int64_t, 4> sizes;
};

namespace {

constinit TensorPool pool("llama.cpp");

constexpr int kComputeUsage = 2;

struct Buffer {
  int device = 0;
  bool isForComputing = false;
  std::vector<const void*> tensors;
};

struct Buffers {
  std::mutex mutex;
  std::map<const void*, Buffer> onGpu;
};

// The context whose tensors this thread is making a buffer for.
constinit thread_local const void* context __attribute__((tls_model("initial-exec"))){};

template <class Result, class... Arguments>
Result callOrZero(void* function, Arguments... arguments) {
  return function != nullptr ? reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...)
                             : Result{};
}

// The number in a name such as CUDA0 or blk.7.attn_q.weight; -1 if it has another form.
int numberIn(const char* name, std::string_view before, char after) {
  if (name == nullptr || !std::string_view(name).starts_with(before)) return -1;
  char* end = nullptr;
  const long number = std::strtol(name + before.size(), &end, 10);
  return end != name + before.size() && *end == after ? static_cast<int>(number) : -1;
}

bool isLaidOutAsExpected(const Tensor* tensor, const void* library) {
  uint64_t count = 1;
  for (const int64_t size : tensor->sizes) count *= static_cast<uint64_t>(size);
  if (count == GGML(uint64_t, nelements, tensor)) return true;
  if (static std::atomic<bool> isReported = false; !isReported.exchange(true))
    Process::current().reportLayerOff("shapes", "this ggml's tensors are not laid out as expected");
  return false;
}

std::string_view orEmpty(const char* text) { return text != nullptr ? text : ""; }

// Runs `work` with a tensor's name and shape.
template <class Work>
void withRequest(const Tensor* tensor, const void* library, const Work& work) {
  TensorLabel label{.name = orEmpty(GGML(const char*, get_name, tensor)),
                    .hasShape = isLaidOutAsExpected(tensor, library)};
  // A quantised element takes less than a byte.
  TensorRequest request{.hasStrides = true, .label = &label};
  if (label.hasShape) {
    label.dtype = orEmpty(GGML(const char*, type_name, tensor->type));
    const int rank = std::clamp(GGML(int, n_dims, tensor), 1, 4);
    request.sizes = {tensor->sizes.data(), static_cast<size_t>(rank)};
  }
  const Scoped scoped(cuwhyThread.tensorRequest, &request);
  work();
}

// With the layers that the buffer was for, and the rows of its largest tensor.
void refuseBuffer(Log& log, uint64_t bytes, int device, const void* library) {
  std::map<int, uint64_t> layers;
  const Tensor* largest = nullptr;
  for (const auto* tensor = context != nullptr ? GGML(const Tensor*, get_first_tensor, context)
                                               : nullptr;
       tensor != nullptr; tensor = GGML(const Tensor*, get_next_tensor, context, tensor)) {
    const auto size = GGML(uint64_t, nbytes, tensor);
    if (const int layer = numberIn(GGML(const char*, get_name, tensor), "blk.", '.'); layer >= 0)
      layers[layer] += size;
    if (largest == nullptr || size > GGML(uint64_t, nbytes, largest)) largest = tensor;
  }
  uint64_t inLayers = 0;
  for (const auto& [layer, size] : layers) inLayers += size;
  refuseTensor(log, bytes, device,
               {{"layers", layers.size()},
                {"layer_bytes", inLayers},
                {"rows", largest != nullptr ? GGML(uint64_t, nrows, largest) : 0}});
}

// Runs `work(log, buffer)` for a buffer that is on a GPU.
template <class Work>
void ifOnGpu(const void* buffer, const Work& work) {
  Log* log = Process::current().logIfOpen();
  if (log == nullptr) return;
  ownWork([&] {
    Buffer* known = nullptr;
    if (const Locked<Buffers> buffers; buffers->onGpu.contains(buffer))
      known = &buffers->onGpu[buffer];
    const InPool inPool(pool);
    // ggml lets only one thread at a time use a buffer.
    if (known != nullptr) work(*log, *known);
  });
}

}  // namespace

NEAREST_HOOK(void*, makeBuffer, "ggml_backend_buft_alloc_buffer", const void* kind,
             uint64_t bytes) {
  const void* library = __builtin_return_address(0);
  int device = -1;
  ownWork([&] { device = numberIn(GGML(const char*, backend_buft_name, kind), "CUDA", '\0'); });
  if (device < 0 || bytes == 0) return real_makeBuffer(library)(kind, bytes);
  const InPool inPool(pool);
  void* buffer = real_makeBuffer(library)(kind, bytes);
  if (Log* log = Process::current().logIfOpen()) {
    ownWork([&] {
      if (buffer == nullptr) return refuseBuffer(*log, bytes, device, library);
      Locked<Buffers>()->onGpu[buffer] = {device};
    });
  }
  return buffer;
}

NEAREST_HOOK(void*, makeBufferFor, "ggml_backend_alloc_ctx_tensors_from_buft", const void* tensors,
             const void* kind) {
  const Scoped scoped(context, tensors);
  return real_makeBufferFor(__builtin_return_address(0))(tensors, kind);
}

NEAREST_HOOK(void, setUsage, "ggml_backend_buffer_set_usage", const void* buffer, int usage) {
  const void* library = __builtin_return_address(0);
  real_setUsage(library)(buffer, usage);
  ifOnGpu(buffer, [&](Log& log, Buffer& known) {
    if (usage != kComputeUsage || std::exchange(known.isForComputing, true)) return;
    const TensorLabel label{.name = "compute buffer", .hasShape = false};
    TensorRequest request{.label = &label};
    const Scoped scoped(cuwhyThread.tensorRequest, &request);
    known.tensors.push_back(GGML(const void*, backend_buffer_get_base, buffer));
    beginTensor(log, known.tensors.back(), GGML(uint64_t, backend_buffer_get_size, buffer),
                known.device);
  });
}

// It returns a status in newer versions, and nothing in older ones.
NEAREST_HOOK(int, placeTensor, "ggml_backend_tensor_alloc", const void* buffer,
             const Tensor* tensor, const void* place) {
  const void* library = __builtin_return_address(0);
  const int status = real_placeTensor(library)(buffer, tensor, place);
  ifOnGpu(buffer, [&](Log& log, Buffer& known) {
    if (known.isForComputing) return;
    const auto bytes = GGML(uint64_t, backend_buffer_get_alloc_size, buffer, tensor);
    if (bytes == 0) return;
    known.tensors.push_back(place);
    withRequest(tensor, library, [&] { beginTensor(log, place, bytes, known.device); });
  });
  return status;
}

NEAREST_HOOK(void, freeBuffer, "ggml_backend_buffer_free", const void* buffer) {
  ifOnGpu(buffer, [&](Log& log, const Buffer& known) {
    for (const void* tensor : known.tensors) endTensor(log, tensor);
    Locked<Buffers>()->onGpu.erase(buffer);
  });
  real_freeBuffer(__builtin_return_address(0))(buffer);
}

}  // namespace cuwhy::ggml
