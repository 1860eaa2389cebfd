// The functions through which PyTorch makes and resizes tensors. They tell the shape before the
// allocation, so it is known also for a tensor that never comes to exist.
//
// None of them takes a floating-point argument, so each is passed on as ten words, whatever it has.
#include <algorithm>
#include <array>
#include <tuple>

#include "base/arch.h"
#include "frameworks/hook.h"
#include "frameworks/pytorch/tensors.h"
#include "frameworks/pytorch/thread.h"
#include "record/tensors.h"

namespace cuwhy {
namespace {

using Words = std::array<Word, 10>;
using Function = Word (*)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

constexpr size_t kHighestRank = 64;

static_assert(arch::kResultAddressIsFirstArgument);

// Word 0 is where the result goes, or the tensor to resize; words 1 and 2 are the sizes.
[[gnu::always_inline]] inline Word request(Function real, const Words& words, int32_t dtype,
                                           bool hasStrides) {
  const auto callReal = [&] { return std::apply(real, words); };
  if (words[2] > kHighestRank) return callReal();
  TensorRequest request{{reinterpret_cast<const int64_t*>(words[1]), words[2]},
                        dtype,
                        hasStrides,
                        cuwhyThread.failures};
  expectTensor(request);
  const Scoped scoped(cuwhyThread.tensorRequest, &request);
  OnUnwind guard{[&] { onRequestFailed(request); }};
  const Word result = callReal();
  guard.isDone = true;
  return result;
}

// A Tensor is one pointer, to its implementation.
Word implementationOf(Word tensor) { return *reinterpret_cast<const Word*>(tensor); }

// Operators often make an empty tensor and then resize it, and a resize does not say the dtype.
[[gnu::noinline]] void rememberEmpty(Word implementation, int32_t dtype) {
  const auto putFirst = [](auto& row, auto value) { row = {value, row[0], row[1], row[2]}; };
  putFirst(torchThread.lastEmptyTensors, implementation);
  putFirst(torchThread.lastEmptyDtypes, static_cast<int8_t>(dtype));
}

[[gnu::always_inline]] inline Word create(Function real, const Words& words, int32_t dtype,
                                          bool hasStrides) {
  const Word result = request(real, words, dtype, hasStrides);
  const Word made = implementationOf(words[0]);
#pragma GCC unroll 4
  for (Word& earlier : torchThread.lastEmptyTensors) {
    if (earlier == made) earlier = 0;
  }
  if (words[2] == 1 && *reinterpret_cast<const int64_t*>(words[1]) == 0) rememberEmpty(made, dtype);
  return result;
}

[[gnu::always_inline]] inline Word resize(Function real, const Words& words) {
  const auto& recent = torchThread.lastEmptyTensors;
  const auto* found = std::ranges::find(recent, implementationOf(words[0]));
  const int32_t dtype = found != recent.end() ? torchThread.lastEmptyDtypes[found - recent.begin()]
                                              : format::kUnknownDtype;
  return request(real, words, dtype, false);
}

int32_t plainDtype(Word word) { return static_cast<uint8_t>(word); }

// c10::optional has its flag first. Without a value PyTorch takes the default dtype.
int32_t optionalDtype(Word word) {
  return (word & 0xff) == 1 ? plainDtype(word >> 8) : format::kUnknownDtype;
}

}  // namespace

#define SHAPE_HOOK(name, mangled, body)                                                          \
  SOLE_HOOK(Word, name, mangled, Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, \
            Word i, Word j) {                                                                    \
    const Words words{a, b, c, d, e, f, g, h, i, j};                                             \
    const Function real = real_##name();                                                         \
    return body;                                                                                 \
  }

// clang-format off
#define EMPTY_GENERIC "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeE"
#define RESIZE_CUDA "_ZN2at6native12resize_cuda_ERKNS_6TensorEN3c108ArrayRefIlEE"

SHAPE_HOOK(emptyGeneric, EMPTY_GENERIC "St8optionalINS1_12MemoryFormatEE", create(real, words, plainDtype(f), false))
SHAPE_HOOK(emptyStridedGeneric, "_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeE", create(real, words, plainDtype(h), true))
SHAPE_HOOK(resizeCuda, RESIZE_CUDA "St8optionalINS4_12MemoryFormatEE", resize(real, words))

// For the versions that use c10::optional.
SHAPE_HOOK(olderEmptyGeneric, EMPTY_GENERIC "NS1_8optionalINS1_12MemoryFormatEEE", create(real, words, plainDtype(f), false))
SHAPE_HOOK(olderResizeCuda, RESIZE_CUDA "NS4_8optionalINS4_12MemoryFormatEEE", resize(real, words))
SHAPE_HOOK(olderEmptyCuda, "_ZN2at6native10empty_cudaEN3c108ArrayRefIlEENS1_8optionalINS1_10ScalarTypeEEENS4_INS1_6LayoutEEENS4_INS1_6DeviceEEENS4_IbEENS4_INS1_12MemoryFormatEEE", create(real, words, optionalDtype(d), false))
SHAPE_HOOK(olderEmptyStridedCuda, "_ZN2at6native18empty_strided_cudaEN3c108ArrayRefIlEES3_NS1_8optionalINS1_10ScalarTypeEEENS4_INS1_6LayoutEEENS4_INS1_6DeviceEEENS4_IbEE", create(real, words, optionalDtype(f), true))
// clang-format on

}  // namespace cuwhy
