#include "cuda/gemm.h"

#include <bit>
#include <cstring>

#include "intercept/function_cache.h"
#include "record/job_memory.h"

namespace cuwhy {
namespace {

using Word = std::optional<uint64_t>;

template <class Pointer>
Pointer pointerArgument(const HookedCall& call, Parameter name) {
  return reinterpret_cast<Pointer>(call.argument(name));
}

double halfToDouble(uint16_t bits) {
  const uint64_t sign = uint64_t{bits} >> 15 << 63;
  const uint64_t rest = uint64_t{bits & 0x7fffU} << 42;
  if ((bits & 0x7c00) == 0x7c00) return std::bit_cast<double>(sign | rest | uint64_t{0x7ff} << 52);
  return std::bit_cast<double>(sign | rest) * 0x1p1008;
}

template <class T>
double numberIn(const char* bytes) {
  return static_cast<double>(format::load<T>({bytes, sizeof(T)}));
}

struct ScalarType {
  size_t partBytes = 0;
  bool isComplex = false;
  double (*read)(const char*) = nullptr;
};

ScalarType describeScalar(std::optional<cudaDataType> type) {
  if (type == CUDA_R_32F || type == CUDA_C_32F) return {4, type == CUDA_C_32F, numberIn<float>};
  if (type == CUDA_R_64F || type == CUDA_C_64F) return {8, type == CUDA_C_64F, numberIn<double>};
  if (type == CUDA_R_32I) return {4, false, numberIn<int32_t>};
  if (type != CUDA_R_16F) return {};
  return {2, false,
          [](const char* bytes) { return halfToDouble(format::load<uint16_t>({bytes, 2})); }};
}

// `hostType` is empty unless the scalars are known to be in host memory. `wereRead` if the library
// has just read them, as it has unless it failed or had nothing to multiply.
[[gnu::hot, gnu::flatten, gnu::noinline]] void addScalars(HookedCall& call,
                                                          std::optional<cudaDataType> hostType,
                                                          bool wereRead) {
  struct Names {
    Parameter pointer;
    const char *real, *imaginary;
  };
  static constexpr std::array<Names, 2> kScalars{
      {{"alpha", "alphaValue", "alphaImaginary"}, {"beta", "betaValue", "betaImaginary"}}};
  const ScalarType type = describeScalar(hostType);
  for (const Names& names : kScalars) {
    const auto* bytes = pointerArgument<const char*>(call, names.pointer);
    std::array<char, 2 * sizeof(double)> copy;
    if (type.read == nullptr) bytes = nullptr;
    if (bytes != nullptr && !wereRead) {
      const size_t size = type.partBytes * (type.isComplex ? 2 : 1);
      bytes = copyFromJob(copy.data(), bytes, size) ? copy.data() : nullptr;
    }
    const auto part = [&](size_t offset) {
      return std::bit_cast<uint64_t>(type.read(bytes + offset));
    };
    call.add(names.real, "real", bytes != nullptr ? Word(part(0)) : std::nullopt);
    call.add(names.imaginary, "real",
             bytes != nullptr && type.isComplex ? Word(part(type.partBytes)) : std::nullopt);
  }
}

std::optional<cudaDataType> scaleTypeOf(int computeType, cudaDataType cType) {
  // CUDA 10 gave the compute type as a cudaDataType.
  if (computeType >= 0 && computeType < CUBLAS_COMPUTE_16F) {
    return static_cast<cudaDataType>(computeType);
  }
  switch (computeType) {
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC:
      return CUDA_R_16F;
    case CUBLAS_COMPUTE_32I:
    case CUBLAS_COMPUTE_32I_PEDANTIC:
      return CUDA_R_32I;
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC:
      return cType == CUDA_C_64F ? CUDA_C_64F : CUDA_R_64F;
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
    case CUBLAS_COMPUTE_32F_FAST_16F:
    case CUBLAS_COMPUTE_32F_FAST_16BF:
    case CUBLAS_COMPUTE_32F_FAST_TF32:
    case CUBLAS_COMPUTE_32F_EMULATED_16BFX9:
      return cType == CUDA_C_32F ? CUDA_C_32F : CUDA_R_32F;
    default:
      return std::nullopt;
  }
}

// What to ask a descriptor, and under which name the answer is recorded.
struct Attribute {
  const char* name;
  const char* type;
  int number;
  size_t bytes;  // the library refuses a buffer of any other size
};

// CUDA 11.2 crashes on a null descriptor.
template <class Descriptor, class Number>
Word readAttribute(cublasStatus_t (*get)(Descriptor, Number, void*, size_t, size_t*),
                   Descriptor descriptor, const Attribute& attribute) {
  union {
    int32_t narrow;
    int64_t wide = 0;
  } value;
  size_t written = 0;
  if (get == nullptr || descriptor == nullptr ||
      get(descriptor, static_cast<Number>(attribute.number), &value, attribute.bytes, &written) !=
          CUBLAS_STATUS_SUCCESS) {
    return std::nullopt;
  }
  return static_cast<uint64_t>(attribute.bytes == sizeof value.narrow ? value.narrow : value.wide);
}

// A call may have failed before the library looked at a wild descriptor.
template <class Descriptor>
Descriptor descriptorArgument(const HookedCall& call, Parameter name) {
  const auto descriptor = pointerArgument<Descriptor>(call, name);
  return call.succeeded() || readJob(reinterpret_cast<const char*>(descriptor)) ? descriptor
                                                                                : nullptr;
}

struct DescriptorForm {
  static constexpr size_t kAttributeCount = 7;

  Parameter parameter;
  std::array<Attribute, kAttributeCount> attributes;
};

// clang-format off
#define LAYOUT(d) DescriptorForm{d, {{ \
    {d ".type", "cudaDataType", CUBLASLT_MATRIX_LAYOUT_TYPE, 4}, \
    {d ".rows", "signed", CUBLASLT_MATRIX_LAYOUT_ROWS, 8}, \
    {d ".cols", "signed", CUBLASLT_MATRIX_LAYOUT_COLS, 8}, \
    {d ".ld", "signed", CUBLASLT_MATRIX_LAYOUT_LD, 8}, \
    {d ".order", "cublasLtOrder_t", CUBLASLT_MATRIX_LAYOUT_ORDER, 4}, \
    {d ".batchCount", "signed", CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 4}, \
    {d ".stride", "signed", CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 8}}}}
#define OPERATION(d) DescriptorForm{d, {{ \
    {d ".computeType", "cublasComputeType_t", CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, 4}, \
    {d ".scaleType", "cudaDataType", CUBLASLT_MATMUL_DESC_SCALE_TYPE, 4}, \
    {d ".transa", "cublasOperation_t", CUBLASLT_MATMUL_DESC_TRANSA, 4}, \
    {d ".transb", "cublasOperation_t", CUBLASLT_MATMUL_DESC_TRANSB, 4}, \
    {d ".pointerMode", "cublasLtPointerMode_t", CUBLASLT_MATMUL_DESC_POINTER_MODE, 4}, \
    {d ".epilogue", "cublasLtEpilogue_t", CUBLASLT_MATMUL_DESC_EPILOGUE, 4}, \
    {d ".bias", "pointer", CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8}}}}
// clang-format on
constexpr std::array kLayouts{LAYOUT("Adesc"), LAYOUT("Bdesc"), LAYOUT("Cdesc"), LAYOUT("Ddesc")};
constexpr DescriptorForm kMatmulOperation = OPERATION("computeDesc");
constexpr DescriptorForm kHeuristicOperation = OPERATION("operationDesc");

// True if every matrix has elements.
[[gnu::hot, gnu::flatten, gnu::noinline]] bool addLayouts(HookedCall& call) {
  static constinit Helper<decltype(&cublasLtMatrixLayoutGetAttribute)> getter(
      "cublasLtMatrixLayoutGetAttribute");
  const auto get = getter.near(call.real());
  bool haveElements = true;
  cublasLtMatrixLayout_t last = nullptr;
  std::array<Word, DescriptorForm::kAttributeCount> values;
  for (const DescriptorForm& form : kLayouts) {
    auto* const layout = descriptorArgument<cublasLtMatrixLayout_t>(call, form.parameter);
    // C and D are usually one descriptor.
    const bool isRepeated = std::exchange(last, layout) == layout;
    for (size_t i = 0; i < values.size(); ++i) {
      const Attribute& attribute = form.attributes[i];
      if (!isRepeated) values[i] = readAttribute(get, layout, attribute);
      call.add(attribute.name, attribute.type, values[i]);
      const bool isExtent = attribute.number == CUBLASLT_MATRIX_LAYOUT_ROWS ||
                            attribute.number == CUBLASLT_MATRIX_LAYOUT_COLS ||
                            attribute.number == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT;
      haveElements = haveElements && (!isExtent || values[i].value_or(0) != 0);
    }
  }
  return haveElements;
}

// Returns the type of the scalars, if they are in host memory.
[[gnu::hot, gnu::flatten, gnu::noinline]] std::optional<cudaDataType> addOperation(
    HookedCall& call, const DescriptorForm& form) {
  static constinit Helper<decltype(&cublasLtMatmulDescGetAttribute)> getter(
      "cublasLtMatmulDescGetAttribute");
  const auto get = getter.near(call.real());
  auto* const operation = descriptorArgument<cublasLtMatmulDesc_t>(call, form.parameter);
  Word scaleType;
  Word mode;
  for (const Attribute& attribute : form.attributes) {
    const Word value = readAttribute(get, operation, attribute);
    call.add(attribute.name, attribute.type, value);
    if (attribute.number == CUBLASLT_MATMUL_DESC_SCALE_TYPE) scaleType = value;
    if (attribute.number == CUBLASLT_MATMUL_DESC_POINTER_MODE) mode = value;
  }
  if (!scaleType || mode != uint64_t{CUBLASLT_POINTER_MODE_HOST}) return std::nullopt;
  return static_cast<cudaDataType>(*scaleType);
}

}  // namespace

[[gnu::hot, gnu::flatten, gnu::noinline]] void addGemmScalars(
    HookedCall& call, cublasHandle_t handle, std::optional<cudaDataType> scaleType) {
  static constinit Helper<decltype(&cublasGetPointerMode_v2)> getter("cublasGetPointerMode_v2");
  const auto get = getter.near(call.real());
  cublasPointerMode_t mode{};
  const bool isKnown = get != nullptr &&
                       descriptorArgument<cublasHandle_t>(call, "handle") != nullptr &&
                       get(handle, &mode) == CUBLAS_STATUS_SUCCESS;
  call.add("pointerMode", "cublasPointerMode_t", isKnown ? Word(mode) : std::nullopt);
  const bool hasElements = call.argument("m") != 0 && call.argument("n") != 0 &&
                           call.argument("k") != 0 && call.argument("batchCount", 1) != 0;
  addScalars(call, isKnown && mode == CUBLAS_POINTER_MODE_HOST ? scaleType : std::nullopt,
             call.succeeded() && hasElements);
}

void onGemmEx(HookedCall& call, cublasHandle_t handle) {
  addGemmScalars(call, handle,
                 scaleTypeOf(static_cast<int>(call.argument("computeType")),
                             static_cast<cudaDataType>(call.argument("Ctype"))));
}

void onLtMatmul(HookedCall& call) {
  const auto hostType = addOperation(call, kMatmulOperation);
  const bool haveElements = addLayouts(call);
  addScalars(call, hostType, call.succeeded() && haveElements);
}

// Frameworks ask for an algorithm first, so a bad descriptor fails here and never reaches the
// matmul.
void onLtHeuristic(HookedCall& call) {
  if (!call.isRecorded()) return;
  addOperation(call, kHeuristicOperation);
  addLayouts(call);
}

}  // namespace cuwhy
