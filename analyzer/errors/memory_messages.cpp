#include "errors/memory_messages.h"

#include <algorithm>
#include <array>

#include "errors/gpu_words.h"
#include "errors/messages.h"

namespace cuwhy {
namespace {

bool readNcclRefusal(const SearchText& text, const SearchText& /*around*/, ErrorReport& report) {
  setRefused(report, nullptr, std::nullopt);
  for (const char* lead : {"alloc async", "alloc"}) {
    if (!report.requested) report.requested = text.after(lead).leadingSize();
  }
  if (text.startsWith("Failed to CUDA host")) report.call = "cudaHostAlloc";
  report.kinds.insert(ErrorKind::RefusedInLibrary);
  return true;
}

bool readNcclFailure(const SearchText& text, const SearchText& around, ErrorReport& report) {
  if (!text.part(0, 30).has("out of memory") || !around.has("nccl")) return false;
  setRefused(report, nullptr, std::nullopt);
  report.kinds.insert(ErrorKind::RefusedInLibrary);
  return true;
}

constexpr std::array kMemoryMessages = std::to_array<MessageForm>({
    {"Failed to CUDA calloc", 7, ErrorKind::None, readNcclRefusal},
    {"Failed to CUDA malloc", 7, ErrorKind::None, readNcclRefusal},
    {"Failed to CUDA host alloc", 7, ErrorKind::None, readNcclRefusal},
    {"Cuda failure", 5, ErrorKind::None, readNcclFailure},
    {"out of memory", 4, ErrorKind::None, readPlainRefusal},
    {"out of GPU memory", 4, ErrorKind::None, readPlainRefusal},
    {"cudaErrorMemoryAllocation", 4, ErrorKind::None, readPlainRefusal},
    {"found FWD algo for convolution", 2, ErrorKind::LibraryCannotStart},
    {"Insufficient VRAM", 4, ErrorKind::ModelDoesNotFit},
});

}  // namespace

std::span<const MessageForm> memoryMessages() { return kMemoryMessages; }

bool readPlainRefusal(const SearchText& /*text*/, const SearchText& around, ErrorReport& report) {
  const bool isOfGpu = around.hasAny({"cuda", "gpu", "cuMem"}) ||
                       std::ranges::any_of(frameworksWords(&GpuWords::nearRefusal),
                                           [&](std::string_view word) { return around.has(word); });
  if (!isOfGpu || around.hasAny({"MPS backend", "not a failure", "Killed process", "heap out of",
                                 "allocator cpu", "oom-kill", "OOM killer", "HIP out of",
                                 "Prefill out of", "Decode out of", "XPU out of"}))
    return false;
  setRefused(report, nullptr, std::nullopt);
  // As ggml, RMM, TensorFlow, Faiss and XGBoost give it.
  for (const char* lead : {"buffer of size", "failed to allocate", "failed to alloc",
                           "to cudaMalloc", "Requested memory:"}) {
    if (!report.requested) report.requested = bytesAfter(around, lead);
  }
  if (!report.requested) report.requested = around.sizeBefore("(cudaMalloc error");
  report.free = plausible(bytesAfter(around, "Free memory:"));
  for (const char* name : {"cudaMalloc", "cuMemAlloc", "cuMemCreate", "cuCtxCreate",
                           "cuDevicePrimaryCtxRetain", "cudaMallocHost", "cudaHostAlloc",
                           "cudaHostRegister", "cuMemHostAlloc", "cuMemAllocHost"}) {
    if (around.has(name)) report.call = name;
  }
  if (around.hasAny(
          {"CachingHostAllocator", "pinned memory", "pinned host memory", "bytes on host"}))
    report.call = "cudaHostAlloc";
  return true;
}

Bytes bytesAfter(const SearchText& text, std::string_view phrase) {
  const SearchText figure = text.after(phrase);
  // TensorFlow writes "3.94G (4233691136 bytes)".
  const Bytes size = firstOf({figure.leadingSize(), figure.part(0, 40).after("(").leadingSize()});
  // A small number with no unit counts something else.
  const auto number = figure.leadingNumber();
  return size || number < 1024 ? size : Bytes(static_cast<uint64_t>(*number));
}

}  // namespace cuwhy
