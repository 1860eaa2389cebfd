#include "frameworks/tensorflow/shapes.h"

#include <cstring>

#include "base/job_memory.h"
#include "record/tensors.h"

namespace cuwhy::tensorflow {
namespace {

// The start of a Tensor, which is its TensorShape.
struct Tensor {
  std::array<uint8_t, 13> sizes;
  uint8_t dtype;
  uint8_t rank;
  uint8_t form;
  int64_t count;
};

// An absl::StatusOr<const Tensor*>. A destructor makes it come back through memory, as that does.
struct TensorOrError {
  static constexpr Word kOk = 1;
  ~TensorOrError() {}  // NOLINT(modernize-use-equals-default)
  Word status;
  const Tensor* tensor;
};

uint64_t countOf(std::span<const int64_t> sizes) { return denseBytes({.sizes = sizes}); }

void broadcast(std::vector<int64_t>& sizes, const std::vector<int64_t>& other) {
  if (other.size() > sizes.size()) sizes.insert(sizes.begin(), other.size() - sizes.size(), 1);
  auto size = sizes.end() - std::ssize(other);
  for (const int64_t each : other) {
    if (*size == 1) *size = each;
    ++size;
  }
}

}  // namespace

std::optional<std::vector<int64_t>> sizesOf(const void* shape, const void* library) {
#define SHAPE "_ZNK10tensorflow15TensorShapeBaseINS_11TensorShapeEE"
  const auto rankOf = NEAREST_FUNCTION(int (*)(const void*), SHAPE "4dimsEv", library);
  const auto sizeOf = NEAREST_FUNCTION(int64_t (*)(const void*, int), SHAPE "8dim_sizeEi", library);
  constexpr int kHighestRank = 16;
  const int rank = rankOf != nullptr && sizeOf != nullptr ? rankOf(shape) : -1;
  if (rank < 0 || rank > kHighestRank) return std::nullopt;
  std::vector<int64_t> sizes(static_cast<size_t>(rank));
  for (int i = 0; i < rank; ++i) sizes[static_cast<size_t>(i)] = sizeOf(shape, i);
  return sizes;
}

std::optional<ResultShape> resultOf(const KernelCall& call, const std::string& operatorName,
                                    const void* library) {
  const auto inputAt = NEAREST_FUNCTION(TensorOrError (*)(Word, int),
                                        "_ZNK10tensorflow15OpKernelContext9get_inputEi", library);
  constexpr int kMostInputs = 4;
  ResultShape result;
  for (int i = 0; inputAt != nullptr && i < kMostInputs; ++i) {
    const TensorOrError input = inputAt(call.context, i);
    if (input.status != TensorOrError::kOk) break;
    const auto tensor = readJob(input.tensor);
    // A pointer is not followed before the layout has been checked.
    constexpr uint8_t kOnHeap = 2;
    if (!tensor || tensor->form >= kOnHeap) return std::nullopt;
    const auto sizes = sizesOf(input.tensor, library);
    if (!sizes || countOf(*sizes) != static_cast<uint64_t>(tensor->count)) return std::nullopt;
    broadcast(result.sizes, *sizes);
    result.dtype = kDtypeOf(tensor->dtype);
  }
  if (countOf(result.sizes) != call.count) return std::nullopt;
  // A result has its last input's type, unless it is a cast's, a comparison's or of another width.
  const format::Dtype* dtype = format::findDtype(result.dtype);
  if (dtype == nullptr || dtype->bytes != call.elementBytes || call.elementBytes == 1 ||
      strcasestr(operatorName.c_str(), "cast") != nullptr) {
    result.dtype = -1;
    result.width = std::to_string(call.elementBytes) + "-byte";
  }
  return result;
}

}  // namespace cuwhy::tensorflow
