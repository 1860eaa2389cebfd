// The job can see no GPU.
#include <fmt/core.h>

#include "causes/causes.h"
#include "causes/phrases.h"
#include "causes/setup_facts.h"

namespace cuwhy {

std::optional<Verdict> findNoDevice(const Facts& facts) {
  const Library* driver = findLibrary(facts, "driver");
  const bool isStub = failedWith(facts, {"STUB_LIBRARY", "StubLibrary"});
  const bool lacksDriver =
      (driver == nullptr || driver->version.empty()) && failedWith(facts, {"InsufficientDriver"});
  const bool isOutOfStep = failedWith(facts, {"SYSTEM_DRIVER_MISMATCH", "SystemDriverMismatch"});
  if (!isStub && !lacksDriver && !isOutOfStep && !failedWith(facts, {"NO_DEVICE", "NoDevice"}))
    return std::nullopt;

  // Many programs ask, and then go on without a GPU.
  const Exception* exception = facts.exception();
  Verdict verdict{"no-device",
                  exception != nullptr ? Confidence::Proven : Confidence::Likely,
                  "the job can see no GPU",
                  {describeResult(facts.failure->call) + "."}};
  const auto visible = visibleDevices(facts);
  if (isStub) {
    verdict.summary = "the job loaded the toolkit's stub in place of the driver";
    verdict.fixes.push_back({"Take the stubs folder out of LD_LIBRARY_PATH" +
                             (driver != nullptr ? ": " + driver->path : ".")});
  } else if (lacksDriver) {
    verdict.summary = "no NVIDIA driver could be loaded";
    verdict.fixes.push_back(
        {"Run on a machine with a GPU and its driver. A container needs --gpus all, and a Slurm "
         "job --gres=gpu:1."});
  } else if (isOutOfStep) {
    verdict.summary = "the driver's library and its kernel module are of different versions";
    verdict.fixes.push_back(
        {"Reboot, or reload the nvidia modules: the driver has been updated while the old one was "
         "loaded."});
  } else if (visible) {
    verdict.evidence.push_back(fmt::format(
        "CUDA_VISIBLE_DEVICES is '{}'{}.", *visible,
        facts.gpusOnHost != 0 ? ", and the machine has " + countOf(facts.gpusOnHost, "GPU") : ""));
    verdict.fixes.push_back({"Name a GPU that exists, counting from 0, or unset the variable.",
                             {{"CUDA_VISIBLE_DEVICES", "0"}}});
  } else {
    verdict.fixes.push_back(
        {"Check nvidia-smi. A container needs --gpus all, and a Slurm job --gres=gpu:1."});
  }
  return verdict;
}

}  // namespace cuwhy
