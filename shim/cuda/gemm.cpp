#include "cuda/gemm.h"

#include <bit>
#include <cstring>

#include "intercept/function_cache.h"
#include "record/job_memory.h"

namespace cuwhy {
namespace {

using Word = std::optional<uint64_t>;

template <class Pointer>
Pointer pointerArgument(const HookedCall& call, std::string_view name) {
  return reinterpret_cast<Pointer>(call.argument(name));
}

double halfToDouble(uint16_t bits) {
  const uint64_t sign = uint64_t{bits} >> 15 << 63;
  const uint64_t rest = uint64_t{bits & 0x7fffU} << 42;
  if ((bits & 0x7c00) == 0x7c00) return std::bit_cast<double>(sign | rest | uint64_t{0x7ff} << 52);
  return std::bit_cast<double>(sign | rest) * 0x1p1008;
}

template <class T>
std::optional<double> readNumber(const HookedCall& call, const void* pointer, size_t index) {
  if (pointer == nullptr) return std::nullopt;
  const T* source = static_cast<const T*>(pointer) + index;
  // cuBLAS has just read it, unless it returned early.
  const bool isProven = call.succeeded() && call.argument("m") != 0 && call.argument("n") != 0 &&
                        call.argument("k") != 0;
  T value{};
  if (isProven) {
    std::memcpy(&value, source, sizeof value);
  } else if (!copyFromJob(&value, source, sizeof value)) {
    return std::nullopt;
  }
  if constexpr (std::is_same_v<T, uint16_t>) return halfToDouble(value);
  return static_cast<double>(value);
}

// Part 0 is the real part, and part 1 the imaginary.
Word readScalar(const HookedCall& call, const void* pointer, std::optional<cudaDataType> type,
                size_t part) {
  std::optional<double> value;
  if (type == CUDA_C_32F || (type == CUDA_R_32F && part == 0)) {
    value = readNumber<float>(call, pointer, part);
  } else if (type == CUDA_C_64F || (type == CUDA_R_64F && part == 0)) {
    value = readNumber<double>(call, pointer, part);
  } else if (type == CUDA_R_16F && part == 0) {
    value = readNumber<uint16_t>(call, pointer, part);
  } else if (type == CUDA_R_32I && part == 0) {
    value = readNumber<int32_t>(call, pointer, part);
  }
  return value ? Word(std::bit_cast<uint64_t>(*value)) : std::nullopt;
}

// `hostType` is empty unless the scalars are known to be in host memory.
void addScalars(HookedCall& call, std::optional<cudaDataType> hostType) {
  const auto* alpha = pointerArgument<const void*>(call, "alpha");
  const auto* beta = pointerArgument<const void*>(call, "beta");
  call.add("alphaValue", "real", readScalar(call, alpha, hostType, 0));
  call.add("alphaImaginary", "real", readScalar(call, alpha, hostType, 1));
  call.add("betaValue", "real", readScalar(call, beta, hostType, 0));
  call.add("betaImaginary", "real", readScalar(call, beta, hostType, 1));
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

// The library refuses a buffer of any size but the attribute's own, and CUDA 11.2 crashes on a
// null descriptor.
template <class Value, class Getter, class Descriptor, class Attribute>
Word readAttribute(Getter get, Descriptor descriptor, Attribute attribute) {
  Value value{};
  size_t written = 0;
  if (get == nullptr || descriptor == nullptr ||
      get(descriptor, attribute, &value, sizeof value, &written) != CUBLAS_STATUS_SUCCESS) {
    return std::nullopt;
  }
  return static_cast<uint64_t>(value);
}

// A call may have failed before the library looked at a wild descriptor.
template <class Descriptor>
Descriptor descriptorArgument(const HookedCall& call, std::string_view name) {
  const auto descriptor = pointerArgument<Descriptor>(call, name);
  return call.succeeded() || readJob(reinterpret_cast<const char*>(descriptor)) ? descriptor
                                                                                : nullptr;
}

struct LayoutNames {
  const char *descriptor, *type, *rows, *cols, *ld, *order, *batchCount, *stride;
};

#define LAYOUT_NAMES(d) \
  LayoutNames{d, d ".type", d ".rows", d ".cols", d ".ld", d ".order", d ".batchCount", d ".stride"}
constexpr std::array kLayouts{LAYOUT_NAMES("Adesc"), LAYOUT_NAMES("Bdesc"), LAYOUT_NAMES("Cdesc"),
                              LAYOUT_NAMES("Ddesc")};

void addLayouts(HookedCall& call) {
  static constinit Helper<decltype(&cublasLtMatrixLayoutGetAttribute)> getter(
      "cublasLtMatrixLayoutGetAttribute");
  const auto get = getter.near(call.real());
  for (const LayoutNames& names : kLayouts) {
    auto* const layout = descriptorArgument<cublasLtMatrixLayout_t>(call, names.descriptor);
    call.add(names.type, "cudaDataType",
             readAttribute<int32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_TYPE));
    call.add(names.rows, "signed",
             readAttribute<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_ROWS));
    call.add(names.cols, "signed",
             readAttribute<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_COLS));
    call.add(names.ld, "signed", readAttribute<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_LD));
    call.add(names.order, "cublasLtOrder_t",
             readAttribute<int32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_ORDER));
    call.add(names.batchCount, "signed",
             readAttribute<int32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT));
    call.add(names.stride, "signed",
             readAttribute<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET));
  }
}

struct OperationNames {
  const char *descriptor, *computeType, *scaleType, *transa, *transb, *pointerMode, *epilogue,
      *bias;
};

#define OPERATION_NAMES(d)                                                   \
  OperationNames{d,           d ".computeType", d ".scaleType", d ".transa", \
                 d ".transb", d ".pointerMode", d ".epilogue",  d ".bias"}

// Returns the type of the scalars, if they are in host memory.
std::optional<cudaDataType> addOperation(HookedCall& call, const OperationNames& names) {
  static constinit Helper<decltype(&cublasLtMatmulDescGetAttribute)> getter(
      "cublasLtMatmulDescGetAttribute");
  const auto get = getter.near(call.real());
  auto* const operation = descriptorArgument<cublasLtMatmulDesc_t>(call, names.descriptor);
  const auto add = [&](const char* name, const char* type, cublasLtMatmulDescAttributes_t which) {
    const Word value = readAttribute<int32_t>(get, operation, which);
    call.add(name, type, value);
    return value;
  };
  add(names.computeType, "cublasComputeType_t", CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
  const Word scaleType = add(names.scaleType, "cudaDataType", CUBLASLT_MATMUL_DESC_SCALE_TYPE);
  add(names.transa, "cublasOperation_t", CUBLASLT_MATMUL_DESC_TRANSA);
  add(names.transb, "cublasOperation_t", CUBLASLT_MATMUL_DESC_TRANSB);
  const Word mode =
      add(names.pointerMode, "cublasLtPointerMode_t", CUBLASLT_MATMUL_DESC_POINTER_MODE);
  add(names.epilogue, "cublasLtEpilogue_t", CUBLASLT_MATMUL_DESC_EPILOGUE);
  call.add(names.bias, "pointer",
           readAttribute<uint64_t>(get, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER));
  if (!scaleType || mode != uint64_t{CUBLASLT_POINTER_MODE_HOST}) return std::nullopt;
  return static_cast<cudaDataType>(*scaleType);
}

}  // namespace

void addGemmScalars(HookedCall& call, cublasHandle_t handle,
                    std::optional<cudaDataType> scaleType) {
  static constinit Helper<decltype(&cublasGetPointerMode_v2)> getter("cublasGetPointerMode_v2");
  const auto get = getter.near(call.real());
  cublasPointerMode_t mode{};
  const bool isKnown = get != nullptr &&
                       descriptorArgument<cublasHandle_t>(call, "handle") != nullptr &&
                       get(handle, &mode) == CUBLAS_STATUS_SUCCESS;
  call.add("pointerMode", "cublasPointerMode_t", isKnown ? Word(mode) : std::nullopt);
  addScalars(call, isKnown && mode == CUBLAS_POINTER_MODE_HOST ? scaleType : std::nullopt);
}

void onGemmEx(HookedCall& call, cublasHandle_t handle) {
  addGemmScalars(call, handle,
                 scaleTypeOf(static_cast<int>(call.argument("computeType")),
                             static_cast<cudaDataType>(call.argument("Ctype"))));
}

void onLtMatmul(HookedCall& call) {
  const auto hostType = addOperation(call, OPERATION_NAMES("computeDesc"));
  addLayouts(call);
  addScalars(call, hostType);
}

// Frameworks ask for an algorithm first, so a bad descriptor fails here and never reaches the
// matmul.
void onLtHeuristic(HookedCall& call) {
  if (!call.isRecorded()) return;
  addOperation(call, OPERATION_NAMES("operationDesc"));
  addLayouts(call);
}

}  // namespace cuwhy
