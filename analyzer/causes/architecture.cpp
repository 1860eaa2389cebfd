#include "causes/architecture.h"

#include <fmt/core.h>

#include "causes/phrases.h"
#include "causes/queries.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

// Few builds have kernels for a GPU from this one on, or up to this one.
constexpr int kFirstNewCapability = 100;
constexpr int kLastOldCapability = 61;

std::string dottedCapability(int capability) {
  return fmt::format("{}.{}", capability / 10, capability % 10);
}

const Gpu* recordedGpu(const Facts& facts) {
  if (facts.failure || !facts.raised) return gpuOfFailure(facts);
  const auto& gpus = facts.processes[*facts.raised].gpus;
  return !gpus.empty() && gpus.front().major != 0 ? &gpus.front() : nullptr;
}

ArchitectureGap::Older olderByRange(const Capabilities& known, bool mustBeEqual) {
  if (!known.gpu) return ArchitectureGap::Older::Unknown;
  if (known.least && known.gpu < known.least) return ArchitectureGap::Older::Gpu;
  // A kernel also runs on the later GPUs of its major version.
  const bool isBeyond =
      known.most && (mustBeEqual ? known.gpu > known.most : *known.gpu / 10 > *known.most / 10);
  return isBeyond ? ArchitectureGap::Older::Build : ArchitectureGap::Older::Unknown;
}

// For a build whose own capabilities are not known.
ArchitectureGap guessByAge(const Capabilities& known, bool isStated, bool isOfCompiler) {
  using enum ArchitectureGap::Older;
  if (!known.gpu) return {isOfCompiler ? Build : Unknown, Confidence::Possible, false, known};
  const int gpu = *known.gpu;
  if (gpu < kOldestKeptCapability) {
    // A compiler may be asked for old GPUs that are not there.
    const bool isSure = isStated && !isOfCompiler && gpu <= kLastOldCapability;
    return {Gpu, isSure ? Confidence::Likely : Confidence::Possible, false, known};
  }
  if (gpu < kFirstNewCapability && !isOfCompiler)
    return {Unknown, Confidence::Possible, false, known};
  return {Build, isStated ? Confidence::Likely : Confidence::Possible, false, known};
}

}  // namespace

std::optional<ArchitectureGap> findArchitectureGap(const Facts& facts) {
  using Older = ArchitectureGap::Older;
  const ErrorReport& error = facts.error();
  if (wasRefusedMemory(facts)) return std::nullopt;
  Capabilities known = error.capabilities;
  const Gpu* gpu = recordedGpu(facts);
  if (gpu != nullptr) known.gpu = gpu->major * 10 + gpu->minor;

  const bool isOfCompiler = error.is(ErrorKind::CompilerLacksGpu);
  const bool needsLater = error.is(ErrorKind::NeedsLaterGpu) ||
                          error.is(ErrorKind::AttentionNeedsLaterGpu) ||
                          error.is(ErrorKind::TypeNeedsLaterGpu);
  const bool isStated = needsLater || isOfCompiler || error.is(ErrorKind::NoKernelsForGpu) ||
                        failedWith(facts, {"NO_BINARY_FOR_GPU", "NoKernelImageForDevice"});
  const Older older = olderByRange(known, error.is(ErrorKind::EngineMismatch));
  if (older != Older::Unknown) {
    const Confidence confidence = !isStated || error.is(ErrorKind::OnlyWarning)
                                      ? Confidence::Possible
                                  : gpu != nullptr ? Confidence::Proven
                                                   : Confidence::Likely;
    return ArchitectureGap{older, confidence, true, known};
  }
  // Such a check also refuses the GPUs that came after it was written.
  if (needsLater && known.gpu && known.least)
    return ArchitectureGap{Older::Build, Confidence::Possible, false, known};
  if (needsLater) return ArchitectureGap{Older::Gpu, Confidence::Likely, false, known};
  if (error.is(ErrorKind::TypeUnfitForDevice))
    return ArchitectureGap{Older::Gpu, Confidence::Possible, false, known};
  if (!isStated && !failedWith(facts, {"InvalidDeviceFunction"})) return std::nullopt;
  return guessByAge(known, isStated, isOfCompiler);
}

Texts describeGap(const ArchitectureGap& gap, const Facts& facts) {
  const auto& [capability, least, most] = gap.capabilities;
  Texts evidence{citeFailure(facts)};
  if (const Gpu* gpu = recordedGpu(facts)) {
    evidence.push_back(tr("This {gpu} has compute capability {capability}.", gpu->name,
                          dottedCapability(*capability)));
  } else if (capability) {
    evidence.push_back(
        facts.error().is(ErrorKind::CompilerLacksGpu)
            ? tr("The compiler was asked for compute capability {capability}.",
                 dottedCapability(*capability))
            : tr("The GPU has compute capability {capability}.", dottedCapability(*capability)));
  }
  if (least && least == most) {
    evidence.push_back(
        tr("The build is for compute capability {least}.", dottedCapability(*least)));
  } else if (least && most) {
    evidence.push_back(tr("The build is for compute capabilities {least} to {most}.",
                          dottedCapability(*least), dottedCapability(*most)));
  } else if (least) {
    evidence.push_back(
        tr("This code needs compute capability {least} or later.", dottedCapability(*least)));
  }
  return evidence;
}

Fix compileFor(int capability, const Facts& facts) {
  return fixOr(tr("Compile your own kernels with -arch=sm_{capability}.", capability),
               Remedy::CompileKernels, facts, {.count = capability});
}

Fix rebuildEngine(const Facts& facts) {
  return *fixFor(frameworkWith(Remedy::RebuildEngine, facts), Remedy::RebuildEngine, facts);
}

}  // namespace cuwhy
