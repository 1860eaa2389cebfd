// The job can see no GPU.
#include "causes/no_device.h"

#include "causes/no_job.h"
#include "causes/rule.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

Finding missingDriver(Confidence confidence, Texts evidence) {
  return {confidence,
          tr("no NVIDIA driver could be loaded"),
          std::move(evidence),
          {{tr("Run on a machine with a GPU and its driver. A container needs --gpus all, and a "
               "Slurm job --gres=gpu:1.")}}};
}

// A framework says the same for any reason that CUDA does not start.
Finding foundNoGpu(const Facts& facts) {
  Finding finding{
      Confidence::Possible,
      tr("the job found no GPU that it can use, and does not say why"),
      {citeFailure(facts)},
      {{tr("Run `cuwhy doctor` where the job runs. It tells a missing GPU from a driver "
           "that is too old or not ready, and from a build without CUDA.")}}};
  if (facts.error().is(ErrorKind::CheckpointNeedsGpu))
    finding.fixes.push_back({sentences({tr("The checkpoint can be loaded without a GPU."),
                                        fixOr({}, Remedy::LoadOnHost, facts).text})});
  return finding;
}

// A framework without CUDA, or a runtime that cannot open the driver, gives up without a call.
Answer noDeviceWithoutCall(const Facts& facts) {
  if (hasNoJob(facts) && findLibrary(facts, "driver") == nullptr)
    return missingDriver(Confidence::Proven, {});
  if (facts.ending.state != Ending::State::Failed) return No{"no job failed"};
  if (facts.error().is(ErrorKind::BuildWithoutCuda)) {
    const Framework* named = facts.error().framework;
    const char* framework = (named != nullptr ? *named : poolOwner(facts)).name;
    return Finding{Confidence::Proven,
                   tr("this {framework} is a build without CUDA", framework),
                   {},
                   {{tr("Install a CUDA build of {framework}.", framework)}}};
  }
  if (facts.error().is(ErrorKind::PackageWithoutCuda)) {
    return Finding{Confidence::Possible,
                   tr("a package of the job is a build without CUDA"),
                   {citeFailure(facts)},
                   {{tr("Install its CUDA build. If it is compiled from source, do that where nvcc "
                        "and a GPU are found, or with FORCE_CUDA=1.")}}};
  }
  if (facts.error().is(ErrorKind::CudaUnavailable)) return foundNoGpu(facts);
  if (!facts.coverage.run && !facts.error().is(ErrorKind::DriverMissing))
    return No{"it is not known whether there was a driver"};
  if (facts.coverage.driver || facts.coverage.nvml) return No{"there was a driver"};
  if (facts.error().is(ErrorKind::DriverMissing))
    return missingDriver(Confidence::Likely, {citeFailure(facts)});
  if (!facts.hasSilentRuntime || facts.raised)
    return No{"nothing shows that the job needed a driver"};
  return missingDriver(Confidence::Possible,
                       {tr("The program has CUDA's runtime linked in, which fails without a trace "
                           "where there is no driver. NVML is missing too.")});
}

Answer noDeviceByStatus(const Facts& facts, Confidence confidence) {
  Texts evidence{citeFailure(facts)};
  const Library* driver = findLibrary(facts, "driver");
  if (failedWith(facts, {"STUB_LIBRARY", "StubLibrary"})) {
    return Finding{confidence,
                   tr("the job loaded the toolkit's stub in place of the driver"),
                   evidence,
                   {{driver != nullptr
                         ? tr("Take the stubs folder out of LD_LIBRARY_PATH: {path}", driver->path)
                         : tr("Take the stubs folder out of LD_LIBRARY_PATH.")}}};
  }
  const bool lacksDriver = facts.coverage.run && (driver == nullptr || driver->version.empty());
  if (lacksDriver && failedWith(facts, {"InsufficientDriver"}))
    return missingDriver(confidence, evidence);

  if (failedWith(facts, {"NO_DEVICE", "NoDevice"})) {
    Fix fix{tr("Check nvidia-smi. A container needs --gpus all, and a Slurm job --gres=gpu:1.")};
    if (const auto visible = visibleDevices(facts)) {
      evidence.push_back(
          facts.gpusOnHost == 0
              ? tr("CUDA_VISIBLE_DEVICES is '{value}'.", *visible)
              : trn(facts.gpusOnHost,
                    "CUDA_VISIBLE_DEVICES is '{value}', and the machine has {n} GPU.",
                    "CUDA_VISIBLE_DEVICES is '{value}', and the machine has {n} GPUs.", *visible));
      fix = {tr("Name a GPU that exists, counting from 0, or unset the variable."),
             {.environment = {{"CUDA_VISIBLE_DEVICES", "0"}}}};
    }
    return Finding{confidence, tr("the job can see no GPU"), evidence, {fix}};
  }
  return No{"the status is not about a missing GPU"};
}

}  // namespace

Answer rules::noDevice(const Facts& facts) {
  if (!facts.failure) return noDeviceWithoutCall(facts);
  // Many programs look for a GPU and go on without one. So only an error of CUDA's is proof.
  const ErrorReport& error = facts.error();
  const bool isOnRecord = facts.failure->record.has_value();
  if (!isOnRecord && error.is(ErrorKind::CudaUnavailable)) return foundNoGpu(facts);
  if (error.status || error.is(ErrorKind::GpuError) || error.is(ErrorKind::DriverMissing))
    return noDeviceByStatus(facts, isOnRecord ? Confidence::Proven : Confidence::Likely);
  if (!facts.raised || error.is(ErrorKind::NamesGpu))
    return noDeviceByStatus(facts, Confidence::Likely);
  Answer answer = noDeviceByStatus(facts, Confidence::Possible);
  if (auto* finding = std::get_if<Finding>(&answer)) {
    finding->evidence.push_back(
        tr("The job may have gone on without a GPU, since its exception does not mention one: "
           "{error}",
           facts.exception()->headline()));
  }
  return answer;
}

Answer rules::mayLackDriver(const Facts& facts) {
  // A GPU that the job may not use at all is reported as busy too.
  if (failedWith(facts, {"DEVICE_UNAVAILABLE", "DevicesUnavailable"})) {
    return suspectIf(facts.jobProcesses.size() <= 1 &&
                         std::ranges::all_of(facts.neighbours, &Neighbour::isGraphics),
                     "another process has the GPU");
  }
  const ErrorReport& error = facts.error();
  const bool isHalfOnCpu = error.is(ErrorKind::NoKernelForType) && !error.is(ErrorKind::AboutGpu) &&
                           error.kernelType == "Half" && !facts.peak;
  if (isHalfOnCpu || error.is(ErrorKind::TypeUnfitForDevice) ||
      error.is(ErrorKind::DriverNotLoaded) || error.is(ErrorKind::GpuBlocked) ||
      (error.is(ErrorKind::DriverDidNotStart) && !facts.coverage.driver))
    return Finding{};
  // With no driver at all, the runtime says that the driver is too old.
  return suspectIf(
      facts.error().is(ErrorKind::DriverTooOld) && findLibrary(facts, "driver") == nullptr,
      "the error is not one that a missing driver gives");
}

std::optional<Warning> warnOfNoGpu(const Facts& facts) {
  if (facts.ending.state != Ending::State::Failed || facts.failure || facts.peak)
    return std::nullopt;
  const auto probe = std::ranges::find_if(facts.survived, isFailedSearchForGpu);
  if (probe == facts.survived.end()) return std::nullopt;
  const auto visible = visibleDevices(facts);
  return Warning{
      "no-gpu", sentences({tr("The job saw no GPU, and went on without one: {result}.",
                              describeResult(FailedCall{probe->call, probe->status})),
                           visible ? tr("CUDA_VISIBLE_DEVICES is '{value}'.", *visible) : Text()})};
}

}  // namespace cuwhy
