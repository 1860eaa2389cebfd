// The GEMM's types are in none of NVIDIA's tables, or this GPU cannot compute them.
#include <cublas_api.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "causes/causes.h"
#include "causes/gemm_rules.h"
#include "causes/phrases.h"
#include "causes/setup_facts.h"
#include "facts/gemm_shape.h"
#include "read/constants.h"

namespace cuwhy {
namespace {

struct Combination {
  int compute;
  int input;
  int output;
  bool isOnlyInLt = false;
};

// The first for an input type is the usual choice.
constexpr std::array<Combination, 13> kCombinations{{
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
    {CUBLAS_COMPUTE_64F, CUDA_R_64F, CUDA_R_64F},
    {CUBLAS_COMPUTE_64F, CUDA_C_64F, CUDA_C_64F},
}};

struct TypeProblem {
  std::string argument;
  std::string text;
  std::string fix;
  bool isAboutGpu = false;
};

std::string nameOf(const char* type, int value) {
  const char* name = constantName(type, value);
  return name != nullptr ? name : std::to_string(value);
}
std::string typeName(int type) { return nameOf("cudaDataType", type); }
std::string computeName(int type) { return nameOf("cublasComputeType_t", type); }

bool isFp8(int type) { return type == CUDA_R_8F_E4M3 || type == CUDA_R_8F_E5M2; }

bool allows(const Combination& listed, int compute) {
  const bool isFast =
      compute == CUBLAS_COMPUTE_32F_FAST_16F || compute == CUBLAS_COMPUTE_32F_FAST_16BF ||
      compute == CUBLAS_COMPUTE_32F_FAST_TF32 || compute == CUBLAS_COMPUTE_32F_EMULATED_16BFX9;
  // A pedantic type follows its plain one.
  return compute == listed.compute || compute == listed.compute + 1 ||
         (isFast && (listed.input == CUDA_R_32F || listed.input == CUDA_C_32F));
}

std::optional<TypeProblem> checkTable(int compute, int a, int b, int c, bool isLt) {
  if (isFp8(a) && isFp8(b)) {
    if (!isLt)
      return TypeProblem{"Atype", "only cublasLtMatmul takes fp8",
                         "Call cublasLtMatmul, or convert to 16 bits."};
    if (a == CUDA_R_8F_E5M2 && b == a)
      return TypeProblem{"Btype", "A and B cannot both be E5M2",
                         "Make one of them CUDA_R_8F_E4M3."};
    if (compute == CUBLAS_COMPUTE_32F) return std::nullopt;
    return TypeProblem{"computeType", "fp8 is computed only as CUBLAS_COMPUTE_32F",
                       "Use CUBLAS_COMPUTE_32F."};
  }
  // One that is newer than our tables may be in NVIDIA's.
  if (bytesOfType(a) == 0 || bytesOfType(b) == 0 || compute > CUBLAS_COMPUTE_32F_EMULATED_16BFX9)
    return std::nullopt;
  if (a != b) {
    return TypeProblem{
        "Btype",
        fmt::format("A is {} and B is {}, but they must be of one type", typeName(a), typeName(b)),
        "Convert B to " + typeName(a) + ", or A to " + typeName(b) + "."};
  }
  const Combination* nearest = nullptr;
  for (const Combination& listed : kCombinations) {
    if (listed.input != a || (listed.isOnlyInLt && !isLt)) continue;
    if (listed.output == c && allows(listed, compute)) return std::nullopt;
    if (nearest == nullptr || (listed.output == c && nearest->output != c)) nearest = &listed;
  }
  if (nearest == nullptr)
    return TypeProblem{"Atype", "no GEMM takes " + typeName(a),
                       "Convert the operands to CUDA_R_32F."};
  return TypeProblem{nearest->output == c ? "computeType" : "Ctype",
                     fmt::format("{} inputs with a {} result and {} are in no table", typeName(a),
                                 typeName(c), computeName(compute)),
                     fmt::format("Use a {} result with {}.", typeName(nearest->output),
                                 computeName(nearest->compute))};
}

std::optional<TypeProblem> checkGpu(int compute, int a, const Gpu* gpu) {
  const int has = gpu != nullptr ? gpu->major * 10 + gpu->minor : 0;
  const int needs = isFp8(a)                        ? 89
                    : a == CUDA_R_16BF              ? 80
                    : compute == CUBLAS_COMPUTE_32I ? 61
                    : compute == CUBLAS_COMPUTE_16F ? 53
                                                    : 0;
  if (has == 0 || has >= needs) return std::nullopt;
  return TypeProblem{
      "Atype",
      fmt::format("{} needs compute capability {}.{}, and this {} has {}.{}", typeName(a),
                  needs / 10, needs % 10, gpu->name, gpu->major, gpu->minor),
      needs >= 80
          ? "Use float16 on this GPU (torch.float16, or fp16=True for bf16=True), or float32."
          : "Use float32 on this GPU.",
      true};
}

}  // namespace

std::optional<Verdict> findGemmUnsupportedTypes(const Facts& facts) {
  if (!facts.gemm) return std::nullopt;
  const RecordedCall& call = facts.gemm->call;
  const auto matrices = matricesOf(call);
  const auto compute = computeTypeOf(call);
  const bool isAboutSupport =
      call.status == CUBLAS_STATUS_NOT_SUPPORTED || call.status == CUBLAS_STATUS_ARCH_MISMATCH;
  if ((!isAboutSupport && call.status != CUBLAS_STATUS_INVALID_VALUE) || !compute ||
      !matrices[0].type || !matrices[1].type)
    return std::nullopt;

  const auto output = matrices[2].type ? matrices[2].type : matrices.back().type;
  auto problem = output ? checkTable(*compute, *matrices[0].type, *matrices[1].type, *output,
                                     call.api == format::Api::CublasLt)
                        : std::nullopt;
  if (!problem && isAboutSupport)
    problem = checkGpu(*compute, *matrices[0].type, gpuOfFailure(facts));
  if (!problem) return std::nullopt;
  Verdict verdict{"gemm-unsupported-types",
                  isAboutSupport && !problem->isAboutGpu ? Confidence::Proven : Confidence::Likely,
                  call.name + " cannot take these types: " + problem->text,
                  {"The call had " + describeGemm(call) + "."},
                  {{problem->fix}}};
  verdict.argument = problem->argument;
  return verdict;
}

}  // namespace cuwhy
