// The build has no kernels for a GPU as new as this one, or its cuBLAS is older than the GPU.
#include "causes/architecture.h"
#include "causes/rule.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

// The first CUDA that supports it.
std::pair<int, int> firstCudaFor(int capability) {
  if (capability >= 100) return {12, 8};
  if (capability >= 89) return {11, 8};
  if (capability >= 86) return {11, 1};
  return {capability >= 80 ? 11 : 10, 0};
}

std::vector<Fix> installBuildFor(int capability, const Facts& facts) {
  const auto [major, minor] = firstCudaFor(capability);
  return {{tr("Install a build of the framework for CUDA {major}.{minor} or later.", major, minor)},
          compileFor(capability, facts)};
}

Finding adviseOnUnknownDirection(const std::optional<int>& capability, const Facts& facts) {
  Finding finding{
      .summary =
          tr("the job has no kernels for this GPU, which may be too new or too old for its build")};
  finding.fixes = {{sentences(
      {capability
           ? tr("Find the package whose kernel failed, and install or compile it for this GPU.")
           : tr("Compare `nvidia-smi --query-gpu=compute_cap --format=csv` with the build's list. "
                "A GPU above the list needs a newer "
                "build (CUDA 12.8 or later for an RTX 50), and one below it an older build."),
       fixOr({}, Remedy::ListKernels, facts).text})}};
  if (capability) finding.fixes.push_back(compileFor(*capability, facts));
  return finding;
}

Finding adviseForNewGpu(const std::optional<int>& capability, const Facts& facts) {
  const ErrorReport& error = facts.error();
  if (error.is(ErrorKind::EngineMismatch))
    return {.summary = tr("the engine was built for an earlier GPU"),
            .fixes = {rebuildEngine(facts)}};
  if (!error.is(ErrorKind::CompilerLacksGpu) && capability) {
    return {.summary = tr("the GPU is newer than those that this build has kernels for"),
            .fixes = installBuildFor(*capability, facts)};
  }
  const auto [major, minor] = firstCudaFor(capability.value_or(0));
  return {
      .summary = tr("the job's CUDA compiler is older than the GPU"),
      .fixes = {{capability
                     ? tr("Use a CUDA Toolkit and a framework for CUDA {major}.{minor} or later.",
                          major, minor)
                     : tr("Install a build of the framework for a later CUDA.")}}};
}

}  // namespace

Answer rules::buildTooOldForGpu(const Facts& facts) {
  if (const auto gap = findArchitectureGap(facts)) {
    if (gap->older == ArchitectureGap::Older::Gpu) return No{"the GPU is the older"};
    Finding finding = gap->older == ArchitectureGap::Older::Build
                          ? adviseForNewGpu(gap->capabilities.gpu, facts)
                          : adviseOnUnknownDirection(gap->capabilities.gpu, facts);
    finding.confidence = gap->confidence;
    finding.evidence = describeGap(*gap, facts);
    return finding;
  }
  const Gpu* gpu = gpuOfFailure(facts);
  if (gpu == nullptr) return No{"no kernel image was missing, and the GPU is not known"};
  if (!failedWith(facts, {"CUBLAS_STATUS_EXECUTION_FAILED", "CUBLAS_STATUS_ARCH_MISMATCH",
                          "CUBLAS_STATUS_NOT_SUPPORTED", "CUBLAS_STATUS_INTERNAL_ERROR"}))
    return No{"the status is not one that an old build gives"};
  // Within CUDA 11, cuBLAS's minor runs ahead of the toolkit's, and later GPUs run earlier code.
  const auto first = firstCudaFor(gpu->major * 10 + gpu->minor);
  const Library* cublas = findLibrary(facts, "cublas");
  const auto version = cublas != nullptr ? parseVersion(cublas->version) : std::pair(0, 0);
  if (version.first == 0 || version >= (first.first == 11 ? std::pair(11, 0) : first))
    return No{"cuBLAS is not known to be older than the GPU"};
  return Finding{
      Confidence::Likely,
      tr("cuBLAS {version} is older than this {gpu} (compute capability {major}.{minor})",
         cublas->version, gpu->name, gpu->major, gpu->minor),
      {citeFailure(facts), tr("The library is {path}.", cublas->path)},
      installBuildFor(gpu->major * 10 + gpu->minor, facts)};
}

Answer rules::mayBeOldBuild(const Facts& facts) {
  if (const auto gap = findArchitectureGap(facts)) {
    return suspectIf(!gap->isByRange && !facts.error().is(ErrorKind::TypeUnfitForDevice),
                     "the GPU is the older");
  }
  const bool isBadImage = facts.failure && !facts.failure->record &&
                          failedWith(facts, {"_INVALID_IMAGE", "InvalidKernelImage", "_INVALID_PTX",
                                             "InvalidPtx", "CUDA_ERROR_NOT_FOUND", "SymbolNotFound",
                                             "ILLEGAL_INSTRUCTION", "IllegalInstruction"});
  const bool hasItsStatus =
      bareCublasStatus(facts) &&
      !failedWith(facts, {"_NOT_INITIALIZED", "_ALLOC_FAILED", "_INVALID_VALUE"});
  return suspectIf(hasItsStatus || isBadImage || libraryGaveUp(facts) ||
                       facts.error().is(ErrorKind::LibraryLaunchFailed),
                   "the build is known, or the status does not fit");
}

}  // namespace cuwhy
