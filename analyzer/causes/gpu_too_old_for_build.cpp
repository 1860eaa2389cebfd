// The build, or one of its kernels or types, needs a newer GPU.
#include <cublas_api.h>

#include "causes/architecture.h"
#include "causes/rule.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

constexpr int kLeastCapabilityForBfloat16 = 80;

Finding adviseForOldGpu(const Facts& facts, const Capabilities& known) {
  const ErrorReport& error = facts.error();
  if (error.is(ErrorKind::EngineMismatch))
    return {.summary = tr("the engine was built for a newer GPU"), .fixes = {rebuildEngine(facts)}};
  if (error.is(ErrorKind::AttentionNeedsLaterGpu)) {
    constexpr Remedy kRemedy = Remedy::AvoidFlashAttention;
    return {.summary = tr("FlashAttention needs a newer GPU"),
            .fixes = {*fixFor(frameworkWith(kRemedy, facts), kRemedy, facts)}};
  }
  if (error.is(ErrorKind::TypeUnfitForDevice)) {
    return {.summary = tr("the job's device cannot compute in this type"),
            .fixes = {{tr("Use float32, or float16 in place of bfloat16. Check that the job sees "
                          "the GPU, since a CPU gives the same message.")}}};
  }
  if (error.is(ErrorKind::TypeNeedsLaterGpu)) {
    return {.summary = tr("the job's data type needs a newer GPU"),
            .fixes = {
                {known.least > kLeastCapabilityForBfloat16
                     ? tr("Use a model or a setting with 16-bit floats in place of FP8.")
                     : fixOr(tr("Use float16 on this GPU, or float32."), Remedy::UseFloat16, facts)
                           .text}}};
  }
  if (error.is(ErrorKind::NeedsLaterGpu)) {
    return {.summary = tr("this kernel needs a newer GPU"),
            .fixes = {{tr("Turn off the feature that needs it, such as a quantisation or "
                          "a compiled model, or run on a newer GPU.")}}};
  }
  if (error.is(ErrorKind::CompilerLacksGpu)) {
    return {.summary = tr("the CUDA compiler no longer supports a GPU that it was asked for"),
            .fixes = {
                {sentences({fixOr(tr("Name only your own GPU in the -gencode options."),
                                  Remedy::CompileForOneGpu, facts)
                                .text,
                            tr("If yours is the unsupported one, use an older CUDA Toolkit.")})}}};
  }
  Finding finding{.summary = tr("the GPU is older than those that this build has kernels for"),
                  .fixes = {{tr("Install an older build of the framework, for CUDA 12.6 or before, "
                                "that still has this GPU.")}}};
  // CUDA 12 has dropped these too.
  constexpr int kOldestInCuda12 = 50;
  if (known.gpu && known.gpu < kOldestInCuda12)
    finding.fixes = {
        {tr("Use a newer GPU, or build the framework from its source with CUDA 11 or older.")}};
  if (known.gpu) finding.fixes.push_back(compileFor(*known.gpu, facts));
  return finding;
}

}  // namespace

Answer rules::gpuTooOldForBuild(const Facts& facts) {
  const auto gap = findArchitectureGap(facts);
  if (!gap || gap->older != ArchitectureGap::Older::Gpu)
    return No{"no kernel is missing, or the GPU is not known to be the older"};
  Finding finding = adviseForOldGpu(facts, gap->capabilities);
  finding.confidence = gap->confidence;
  finding.evidence = describeGap(*gap, facts);
  return finding;
}

Answer rules::mayBeOldGpu(const Facts& facts) {
  if (const auto gap = findArchitectureGap(facts))
    return suspectIf(!gap->isByRange && gap->confidence == Confidence::Possible,
                     "the build is the older");
  const auto status = bareCublasStatus(facts);
  const std::vector<int>& types = facts.error().matrixTypes;
  return suspectIf(
      status == CUBLAS_STATUS_ARCH_MISMATCH || (status == CUBLAS_STATUS_NOT_SUPPORTED &&
                                                (types.empty() || types.front() == CUDA_R_16BF)),
      "nothing points at the GPU's age");
}

}  // namespace cuwhy
