// The GEMM's types are in none of NVIDIA's tables, or this GPU cannot compute them.
#include <cublas_api.h>

#include <algorithm>
#include <array>

#include "causes/gemm_rules.h"
#include "causes/rule.h"
#include "dump/constants.h"
#include "facts/gemm_shape.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

struct Combination {
  int compute;
  int input;
  int output;
  bool isOnlyInLt = false;
};

// The first for an input type is the usual choice.
constexpr std::array<Combination, 17> kCombinations{{
    {CUBLAS_COMPUTE_32F, CUDA_R_16F, CUDA_R_16F},
    {CUBLAS_COMPUTE_32F, CUDA_R_16F, CUDA_R_32F},
    {CUBLAS_COMPUTE_16F, CUDA_R_16F, CUDA_R_16F},
    {CUBLAS_COMPUTE_32F, CUDA_R_16BF, CUDA_R_16BF},
    {CUBLAS_COMPUTE_32F, CUDA_R_16BF, CUDA_R_32F},
    {CUBLAS_COMPUTE_32I, CUDA_R_8I, CUDA_R_32I},
    {CUBLAS_COMPUTE_32I, CUDA_R_8I, CUDA_R_8I, true},
    {CUBLAS_COMPUTE_32F, CUDA_R_8I, CUDA_R_32F},
    {CUBLAS_COMPUTE_32F, CUDA_R_32F, CUDA_R_32F},
    {CUBLAS_COMPUTE_32F, CUDA_C_8I, CUDA_C_32F},
    {CUBLAS_COMPUTE_32F, CUDA_C_32F, CUDA_C_32F},
    {CUBLAS_COMPUTE_32F, CUDA_C_16F, CUDA_C_16F, true},
    {CUBLAS_COMPUTE_32F, CUDA_C_16F, CUDA_C_32F, true},
    {CUBLAS_COMPUTE_32F, CUDA_C_16BF, CUDA_C_16BF, true},
    {CUBLAS_COMPUTE_32F, CUDA_C_16BF, CUDA_C_32F, true},
    {CUBLAS_COMPUTE_64F, CUDA_R_64F, CUDA_R_64F},
    {CUBLAS_COMPUTE_64F, CUDA_C_64F, CUDA_C_64F},
}};

// The least compute capability for each type, times ten.
constexpr int kLeastForFp4 = 100;
constexpr int kLeastForFp8 = 89;
constexpr int kLeastForBfloat16 = 80;
constexpr int kLeastForInt8 = 61;
constexpr int kLeastForHalf = 53;

struct TypeProblem {
  std::string argument;
  Text text;
  Text fix;
  bool isCertain = true;  // false where some GPUs or versions of cuBLAS may take it
};

std::string nameOf(const char* type, int value) {
  const char* name = constantName(type, value);
  return name != nullptr ? name : std::to_string(value);
}
std::string typeName(int type) { return nameOf("cudaDataType", type); }
std::string computeName(int type) { return nameOf("cublasComputeType_t", type); }

bool isFp8(int type) { return type == CUDA_R_8F_E4M3 || type == CUDA_R_8F_E5M2; }

bool isFast(int compute) {
  return compute == CUBLAS_COMPUTE_32F_FAST_16F || compute == CUBLAS_COMPUTE_32F_FAST_16BF ||
         compute == CUBLAS_COMPUTE_32F_FAST_TF32;
}

// The manual lists the fast types only for 32-bit inputs. candle, XLA, ONNX Runtime and Transformer
// Engine pass them with 16-bit inputs too.
bool allows(const Combination& listed, int compute) {
  const bool isSingle = listed.input == CUDA_R_32F || listed.input == CUDA_C_32F;
  const bool isHalf = listed.input == CUDA_R_16F || listed.input == CUDA_R_16BF;
  // A pedantic type follows its plain one.
  return compute == listed.compute || compute == listed.compute + 1 ||
         (listed.compute == CUBLAS_COMPUTE_32F && isFast(compute) && (isSingle || isHalf)) ||
         (compute == CUBLAS_COMPUTE_32F_EMULATED_16BFX9 && isSingle);
}

std::optional<TypeProblem> checkFp8(int compute, int a, int b, int c, int d) {
  const bool hasE5m2 = a == CUDA_R_8F_E5M2 || b == CUDA_R_8F_E5M2;
  if (a == CUDA_R_8F_E5M2 && b == a)
    return TypeProblem{"Btype", tr("A and B cannot both be E5M2"),
                       tr("Make one of them CUDA_R_8F_E4M3.")};
  if (compute != CUBLAS_COMPUTE_32F && (!isFast(compute) || hasE5m2)) {
    return TypeProblem{"computeType", tr("fp8 is computed only as CUBLAS_COMPUTE_32F"),
                       tr("Use CUBLAS_COMPUTE_32F."), !isFast(compute)};
  }
  const bool isHalf = c == CUDA_R_16F || c == CUDA_R_16BF;
  if (!isHalf && c != CUDA_R_32F) {
    return TypeProblem{
        "Ctype", tr("with fp8 inputs, C is a 16-bit or 32-bit float, not {type}", typeName(c)),
        tr("Give C a layout of its own, of CUDA_R_16BF. D may still be fp8."), !isFp8(c)};
  }
  if (d == c || (isHalf && (d == CUDA_R_8F_E4M3 || (d == CUDA_R_8F_E5M2 && hasE5m2))))
    return std::nullopt;
  return TypeProblem{"Dtype",
                     tr("these fp8 inputs with a {typeOfC} C and a {typeOfD} D are in no table",
                        typeName(c), typeName(d)),
                     tr("Give D the type of C.")};
}

// `d` is `c` for a call that has no D.
std::optional<TypeProblem> checkTable(int compute, int a, int b, int c, int d, bool isLt) {
  if (isFp8(a) && isFp8(b)) {
    if (isLt) return checkFp8(compute, a, b, c, d);
    return TypeProblem{"Atype", tr("only cublasLtMatmul takes fp8"),
                       tr("Call cublasLtMatmul, or convert to 16 bits.")};
  }
  // One that is newer than our tables may be in NVIDIA's.
  if (bytesOfType(a) == 0 || bytesOfType(b) == 0 || compute > CUBLAS_COMPUTE_32F_EMULATED_16BFX9)
    return std::nullopt;
  if (a != b) {
    return TypeProblem{"Btype",
                       tr("A is {typeOfA} and B is {typeOfB}, but they must be of one type",
                          typeName(a), typeName(b)),
                       tr("Convert B to {typeOfA}, or A to {typeOfB}.", typeName(a), typeName(b))};
  }
  if (c != d) {
    return TypeProblem{"Dtype",
                       tr("C is {typeOfC} and D is {typeOfD}, but they must be of one type",
                          typeName(c), typeName(d)),
                       tr("Give D the type of C.")};
  }
  const Combination* nearest = nullptr;
  for (const Combination& listed : kCombinations) {
    if (listed.input != a || (listed.isOnlyInLt && !isLt)) continue;
    if (listed.output == c && allows(listed, compute)) return std::nullopt;
    if (nearest == nullptr || (listed.output == c && nearest->output != c)) nearest = &listed;
  }
  if (nearest == nullptr)
    return TypeProblem{"Atype", tr("no GEMM takes {type}", typeName(a)),
                       tr("Convert the operands to CUDA_R_32F.")};
  return TypeProblem{
      nearest->output == c ? "computeType" : "Ctype",
      tr("{inputType} inputs with a {resultType} result and {computeType} are in no table",
         typeName(a), typeName(c), computeName(compute)),
      tr("Use a {resultType} result with {computeType}.", typeName(nearest->output),
         computeName(nearest->compute))};
}

std::optional<TypeProblem> checkGpu(int compute, int a, const Gpu* gpu) {
  const int has = gpu != nullptr ? gpu->major * 10 + gpu->minor : 0;
  const int needs = a == CUDA_R_4F_E2M1             ? kLeastForFp4
                    : isFp8(a)                      ? kLeastForFp8
                    : a == CUDA_R_16BF              ? kLeastForBfloat16
                    : compute == CUBLAS_COMPUTE_32I ? kLeastForInt8
                    : compute == CUBLAS_COMPUTE_16F ? kLeastForHalf
                                                    : 0;
  if (has == 0 || has >= needs) return std::nullopt;
  return TypeProblem{
      "Atype",
      tr("{type} needs compute capability {neededMajor}.{neededMinor}, and this {gpu} has "
         "{major}.{minor}",
         typeName(a), needs / 10, needs % 10, gpu->name, gpu->major, gpu->minor),
      needs >= kLeastForBfloat16 ? tr("Use float16 on this GPU, or float32.")
                                 : tr("Use float32 on this GPU."),
      false};
}

Answer checkTypesInError(const Facts& facts) {
  if (!isAboutSupport(bareCublasStatus(facts))) return No{"no GEMM was refused as unsupported"};
  const std::vector<int>& types = facts.error().matrixTypes;
  if (types.empty() || types.front() != CUDA_R_16BF)
    return No{"the inputs are not known to be bfloat16"};
  const Gpu* gpu = gpuOfFailure(facts);
  if (gpu != nullptr && gpu->major * 10 >= kLeastForBfloat16) return No{"this GPU has bfloat16"};
  return Finding{
      Confidence::Likely,
      tr("{function} cannot take bfloat16 on this GPU", facts.failure->call.name),
      {tr("bfloat16 needs compute capability 8.0, which a T4, a V100 or an RTX 20 lacks.")},
      {fixOr(tr("Use float16 on this GPU, or float32."), Remedy::UseFloat16, facts)}};
}

}  // namespace

Answer rules::gemmUnsupportedTypes(const Facts& facts) {
  if (!facts.gemm) return checkTypesInError(facts);
  const RecordedCall& call = facts.gemm->call;
  const bool isUnsupported = isAboutSupport(call.status);
  if (!isUnsupported && call.status != CUBLAS_STATUS_INVALID_VALUE)
    return No{"the status is not one for wrong types"};
  const auto matrices = matricesOf(call);
  const auto compute = computeTypeOf(call);
  if (!compute || !matrices[0].type || !matrices[1].type) return No{"the types are not known"};

  const auto output = matrices[2].type ? matrices[2].type : matrices.back().type;
  auto problem =
      output ? checkTable(*compute, *matrices[0].type, *matrices[1].type, *output,
                          matrices.back().type.value_or(*output), call.api == format::Api::CublasLt)
             : std::nullopt;
  if (!problem && isUnsupported)
    problem = checkGpu(*compute, *matrices[0].type, gpuOfFailure(facts));
  if (!problem) return No{"cuBLAS and the GPU support these types"};
  return Finding{isUnsupported && problem->isCertain ? Confidence::Proven : Confidence::Likely,
                 tr("{function} cannot take these types: {problem}", call.name, problem->text),
                 {tr("The call had {arguments}.", describeGemm(call))},
                 {{problem->fix}},
                 problem->argument};
}

Answer rules::statusOfUnsupportedTypes(const Facts& facts) {
  if (!isAboutSupport(bareCublasStatus(facts)))
    return No{"no cuBLAS call with unknown arguments was refused as unsupported"};
  return Finding{Confidence::Possible,
                 describeResult(facts.failure->call),
                 {tr("cuBLAS has no kernel for these types, sizes or alignments on this GPU.")},
                 {{tr("Try float32, without quantisation.")}}};
}

Answer rules::mayBeUnsupportedTypes(const Facts& facts) {
  if (facts.error().framework != nullptr && facts.error().framework->checksGemms)
    return No{"the framework checks the types before it calls cuBLAS"};
  return suspectIf(bareCublasStatus(facts) == CUBLAS_STATUS_INVALID_VALUE,
                   "no cuBLAS call with unknown arguments returned INVALID_VALUE");
}

}  // namespace cuwhy
