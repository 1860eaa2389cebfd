// The job has no kernel image for this GPU, or its cuBLAS is older than the GPU.
#include <fmt/core.h>

#include "causes/causes.h"
#include "causes/phrases.h"
#include "causes/setup_facts.h"

namespace cuwhy {
namespace {

// The first CUDA that supports it.
std::pair<int, int> firstCudaFor(const Gpu& gpu) {
  const int capability = gpu.major * 10 + gpu.minor;
  if (capability >= 100) return {12, 8};
  if (capability >= 89) return {11, 8};
  return capability >= 86   ? std::pair(11, 1)
         : capability >= 80 ? std::pair(11, 0)
                            : std::pair(10, 0);
}

}  // namespace

std::optional<Verdict> findBuildTooOldForGpu(const Facts& facts) {
  const Gpu* gpu = gpuOfFailure(facts);
  const bool lacksImage = failedWith(facts, {"NO_BINARY_FOR_GPU", "NoKernelImageForDevice"});
  if (gpu == nullptr && lacksImage) {
    return Verdict{
        "build-too-old-for-gpu",
        Confidence::Likely,
        "the job has no kernels for this GPU",
        {describeResult(facts.failure->call) + "."},
        {{"Install a build for this GPU's compute capability: an RTX 50 needs CUDA 12.8 or later, "
          "and new builds drop old GPUs. Compile extensions again with TORCH_CUDA_ARCH_LIST."}}};
  }
  if (gpu == nullptr) return std::nullopt;
  const auto first = firstCudaFor(*gpu);
  const Library* cublas = findLibrary(facts, "cublas");
  // Within CUDA 11, cuBLAS's minor runs ahead of the toolkit's, and later GPUs run earlier code.
  const auto version = cublas != nullptr ? parseVersion(cublas->version) : std::pair(0, 0);
  const bool isLibraryOld =
      version.first != 0 && version < (first.first == 11 ? std::pair(11, 0) : first) &&
      failedWith(facts, {"CUBLAS_STATUS_EXECUTION_FAILED", "CUBLAS_STATUS_ARCH_MISMATCH",
                         "CUBLAS_STATUS_NOT_SUPPORTED", "CUBLAS_STATUS_INTERNAL_ERROR"});
  if (!lacksImage && !isLibraryOld) return std::nullopt;

  const std::string card =
      fmt::format("this {} (compute capability {}.{})", gpu->name, gpu->major, gpu->minor);
  Verdict verdict{"build-too-old-for-gpu",
                  lacksImage ? Confidence::Proven : Confidence::Likely,
                  lacksImage ? "the job has no kernels for " + card
                             : "cuBLAS " + cublas->version + " is older than " + card,
                  {describeResult(facts.failure->call) + "."}};
  if (cublas != nullptr && !lacksImage)
    verdict.evidence.push_back("The library is " + cublas->path + ".");
  const std::string compile =
      fmt::format("Compile your own kernels with -arch=sm_{0}{1}, or TORCH_CUDA_ARCH_LIST={0}.{1}.",
                  gpu->major, gpu->minor);
  // New builds also drop old GPUs.
  verdict.fixes.push_back(
      {gpu->major * 10 + gpu->minor < 75
           ? "Install an older build of the framework, for CUDA 12.6 or before, that still has "
             "this GPU. " +
                 compile
           : fmt::format("Install a build of the framework for CUDA {}.{} or later. {}",
                         first.first, first.second, compile)});
  return verdict;
}

}  // namespace cuwhy
