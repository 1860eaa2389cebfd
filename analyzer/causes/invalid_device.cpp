// The job names a GPU beyond those that it can see.
#include "causes/rule.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

Fix chooseVisibleGpu(const ProcessFacts& process, std::optional<int64_t> asked) {
  const size_t seen = process.gpus.size();
  if (process.localRank && process.localRank == asked)
    return {
        trn(seen, "Start at most {n} rank on each host.", "Start at most {n} ranks on each host.")};
  return {seen == 1 ? tr("Use GPU 0 (cuda:0).")
                    : tr("Use a number from 0 to {last}.", minusOrZero(seen, 1))};
}

}  // namespace

Answer rules::invalidDevice(const Facts& facts) {
  const std::string status = facts.failure ? facts.failure->call.statusName() : "";
  const bool wasRefused =
      status == "CUDA_ERROR_INVALID_DEVICE" || status == "cudaErrorInvalidDevice";
  const bool isInCheckpoint = facts.error().is(ErrorKind::CheckpointOnMissingGpu);
  if (!wasRefused && !isInCheckpoint &&
      (facts.failure || !facts.error().is(ErrorKind::InvalidDevice)))
    return No{"no GPU's number was refused"};
  const auto loadOnHost = isInCheckpoint ? fixForPool(Remedy::LoadOnHost, facts) : std::nullopt;
  const ProcessFacts& process =
      facts.processes[facts.failure ? facts.failure->process : *facts.raised];
  if (!process.isRecorded) {
    return Finding{
        Confidence::Likely,
        tr("the job asks for a GPU that it cannot see"),
        {tr("The GPUs in CUDA_VISIBLE_DEVICES are numbered from 0 again.")},
        {loadOnHost.value_or(
            Fix{tr("Use a lower number, and start no more ranks on a host than it has GPUs.")})}};
  }

  std::optional<int64_t> asked;
  for (const char* name : {"ordinal", "dev", "device"}) {
    if (wasRefused && facts.failure->record && !asked) asked = facts.failure->record->integer(name);
  }
  const size_t seen = process.gpus.size();
  Finding finding{
      wasRefused ? Confidence::Proven : Confidence::Likely,
      asked ? trn(seen, "the job asks for GPU {device}, but sees {n} GPU",
                  "the job asks for GPU {device}, but sees {n} GPUs", *asked)
            : trn(seen, "the job asks for a GPU that is not there, but sees {n} GPU",
                  "the job asks for a GPU that is not there, but sees {n} GPUs"),
      {wasRefused ? citeFailure(facts) : tr("It raised {error}", facts.exception()->headline())},
      {loadOnHost.value_or(chooseVisibleGpu(process, asked))}};
  if (facts.isSizing) finding.fixes = {{tr("Give the simulated machine more GPUs with --gpus.")}};
  const auto visible = visibleDevices(facts);
  if (!visible) return finding;
  finding.evidence.push_back(
      facts.gpusOnHost != 0
          ? tr("CUDA_VISIBLE_DEVICES is '{value}', and the GPUs in it are numbered from 0 again; "
               "the machine has {count}.",
               *visible, facts.gpusOnHost)
          : tr("CUDA_VISIBLE_DEVICES is '{value}', and the GPUs in it are numbered from 0 again.",
               *visible));
  if (asked >= 0 && static_cast<size_t>(*asked) < facts.gpusOnHost) {
    std::string all = "0";
    for (size_t gpu = 1; gpu < facts.gpusOnHost; ++gpu) all += "," + std::to_string(gpu);
    finding.fixes.push_back(
        {tr("Or show the job all the machine's GPUs, if they are yours to use."),
         {{{"CUDA_VISIBLE_DEVICES", all}}}});
  }
  return finding;
}

}  // namespace cuwhy
