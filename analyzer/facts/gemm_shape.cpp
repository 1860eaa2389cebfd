#include "facts/gemm_shape.h"

#include <cublasLt.h>

#include <algorithm>
#include <array>

namespace cuwhy {
namespace {

// From the letter after "cublas".
std::optional<int> impliedType(const RecordedCall& call) {
  constexpr std::array kTypes{CUDA_R_16F, CUDA_R_32F, CUDA_R_64F, CUDA_C_32F, CUDA_C_64F};
  const size_t index =
      call.name.size() > 6 ? std::string_view("HSDCZ").find(call.name[6]) : std::string::npos;
  return index != std::string::npos ? std::optional<int>(kTypes[index]) : std::nullopt;
}

std::optional<int> small(std::optional<int64_t> value) {
  return value ? std::optional(static_cast<int>(*value)) : std::nullopt;
}

Matrix classicMatrix(const RecordedCall& call, const std::string& name, const char* operation,
                     const char* rows, const char* columns) {
  if (operation != nullptr && call.integer(operation) != CUBLAS_OP_N) std::swap(rows, columns);
  const auto array = call.integer(name + "array");
  const auto type = small(call.integer(name + "type"));
  return {name,
          static_cast<uint64_t>(array.value_or(call.integer(name).value_or(0))),
          array.has_value(),
          type ? type : impliedType(call),
          call.integer(rows).value_or(0),
          call.integer(columns).value_or(0),
          call.integer(std::string("ld") + static_cast<char>(name[0] - 'A' + 'a')).value_or(0),
          call.integer("stride" + name).value_or(0),
          array ? 1 : call.integer("batchCount").value_or(1)};
}

Matrix ltMatrix(const RecordedCall& call, const std::string& name) {
  const auto field = [&](const char* attribute) {
    return call.integer(name + "desc." + attribute);
  };
  Matrix matrix{name,
                static_cast<uint64_t>(call.integer(name).value_or(0)),
                false,
                small(field("type")),
                field("rows").value_or(0),
                field("cols").value_or(0),
                field("ld").value_or(0),
                field("stride").value_or(0),
                field("batchCount").value_or(1),
                field("order") == CUBLASLT_ORDER_COL || field("order") == CUBLASLT_ORDER_ROW};
  if (field("order") == CUBLASLT_ORDER_ROW) std::swap(matrix.rows, matrix.columns);
  return matrix;
}

}  // namespace

std::optional<uint64_t> Matrix::spanBytes() const {
  const size_t elementBytes = type ? bytesOfType(*type) : 0;
  if (elementBytes == 0 || !hasPlainLayout || std::min({rows, columns, ld, stride, batchCount}) < 0)
    return std::nullopt;
  if (rows == 0 || columns == 0 || batchCount == 0) return 0;
  const auto wide = [](int64_t value) { return static_cast<long double>(value); };
  const long double bytes =
      (wide(columns - 1) * wide(ld) + wide(rows) + wide(batchCount - 1) * wide(stride)) *
      elementBytes;
  return bytes < 0x1p62L ? std::optional(static_cast<uint64_t>(bytes)) : std::nullopt;
}

bool isPlainGemm(const RecordedCall& call) {
  return call.isCublas() && (call.find("lda") != nullptr || call.find("Adesc") != nullptr);
}

std::vector<Matrix> matricesOf(const RecordedCall& call) {
  if (!isPlainGemm(call)) return {};
  if (call.api == format::Api::CublasLt) {
    return {ltMatrix(call, "A"), ltMatrix(call, "B"), ltMatrix(call, "C"), ltMatrix(call, "D")};
  }
  return {classicMatrix(call, "A", "transa", "m", "k"),
          classicMatrix(call, "B", "transb", "k", "n"),
          classicMatrix(call, "C", nullptr, "m", "n")};
}

std::optional<int> computeTypeOf(const RecordedCall& call) {
  std::optional<int> type = impliedType(call);
  for (const char* name : {"computeType", "computeDesc.computeType", "operationDesc.computeType"}) {
    if (call.find(name) != nullptr) type = small(call.integer(name));
  }
  if (type == CUDA_R_16F) return CUBLAS_COMPUTE_16F;
  if (type == CUDA_R_32F || type == CUDA_C_32F) return CUBLAS_COMPUTE_32F;
  if (type == CUDA_R_64F || type == CUDA_C_64F) return CUBLAS_COMPUTE_64F;
  return type == CUDA_R_32I ? CUBLAS_COMPUTE_32I : type;
}

size_t bytesOfType(int cudaDataType) {
  switch (cudaDataType) {
    case CUDA_R_8I:
    case CUDA_R_8U:
    case CUDA_R_8F_E4M3:
    case CUDA_R_8F_E5M2:
      return 1;
    case CUDA_R_16F:
    case CUDA_R_16BF:
    case CUDA_C_8I:
      return 2;
    case CUDA_R_32F:
    case CUDA_R_32I:
    case CUDA_C_16F:
    case CUDA_C_16BF:
      return 4;
    case CUDA_R_64F:
    case CUDA_C_32F:
      return 8;
    case CUDA_C_64F:
      return 16;
    default:
      return 0;
  }
}

}  // namespace cuwhy
