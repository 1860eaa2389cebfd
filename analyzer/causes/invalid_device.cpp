// The job names a GPU beyond those that it can see.
#include <fmt/core.h>

#include "causes/causes.h"
#include "causes/phrases.h"
#include "causes/setup_facts.h"

namespace cuwhy {

std::optional<Verdict> findInvalidDevice(const Facts& facts) {
  const bool wasRefused =
      facts.failure && (facts.failure->call.statusName() == "CUDA_ERROR_INVALID_DEVICE" ||
                        facts.failure->call.statusName() == "cudaErrorInvalidDevice");
  const Exception* exception = facts.exception();
  const bool isInCheckpoint =
      exception != nullptr && exception->mentions({"deserialize object on CUDA device"});
  const bool saysSo = !facts.failure && exception != nullptr &&
                      exception->mentions({"invalid device ordinal", "Invalid device id"});
  if (!wasRefused && !isInCheckpoint && !saysSo) return std::nullopt;
  if (facts.pasted) {
    return Verdict{
        "invalid-device",
        Confidence::Likely,
        "the job asks for a GPU that it cannot see",
        {"The GPUs in CUDA_VISIBLE_DEVICES are numbered from 0 again."},
        {{isInCheckpoint
              ? "Pass map_location=\"cpu\" to torch.load."
              : "Use a lower number, and start no more ranks on a host than it has GPUs."}}};
  }

  const ProcessFacts& process =
      facts.processes[facts.failure ? facts.failure->process : *facts.raised];
  std::optional<int64_t> asked;
  for (const char* name : {"ordinal", "dev", "device"}) {
    if (wasRefused && !asked) asked = facts.failure->call.integer(name);
  }
  const size_t seen = process.gpus.size();
  Verdict verdict{"invalid-device", wasRefused ? Confidence::Proven : Confidence::Likely,
                  fmt::format("the job asks for {}, but sees {}",
                              asked ? fmt::format("GPU {}", *asked) : "a GPU that is not there",
                              countOf(seen, "GPU"))};
  verdict.evidence.push_back(wasRefused ? describeResult(facts.failure->call) + "."
                                        : "It raised " + exception->headline());
  const auto visible = visibleDevices(facts);
  if (visible) {
    verdict.evidence.push_back(fmt::format(
        "CUDA_VISIBLE_DEVICES is '{}', and the GPUs in it are numbered from 0 again{}.", *visible,
        facts.gpusOnHost != 0 ? fmt::format("; the machine has {}", facts.gpusOnHost) : ""));
  }
  if (isInCheckpoint) {
    verdict.fixes.push_back({"Pass map_location=\"cpu\" to torch.load."});
  } else if (process.localRank && process.localRank == asked) {
    verdict.fixes.push_back({fmt::format("Start at most {} on each host.", countOf(seen, "rank"))});
  } else {
    verdict.fixes.push_back({seen == 1
                                 ? "Use GPU 0 (cuda:0)."
                                 : fmt::format("Use a number from 0 to {}.", excess(seen, 1))});
  }
  if (visible && asked >= 0 && static_cast<size_t>(*asked) < facts.gpusOnHost) {
    std::string all = "0";
    for (size_t gpu = 1; gpu < facts.gpusOnHost; ++gpu) all += fmt::format(",{}", gpu);
    verdict.fixes.push_back({"Or show the job all the machine's GPUs, if they are yours to use.",
                             {{"CUDA_VISIBLE_DEVICES", all}}});
  }
  return verdict;
}

}  // namespace cuwhy
