// The job failed, and nothing points at the GPU.
#include "causes/no_device.h"
#include "causes/rule.h"

namespace cuwhy {
namespace {

// Programs recover from a refused allocation; other errors they have more often just ignored.
bool isRecordInconclusive(const Facts& facts) {
  return !facts.unseen.empty() || !facts.gaps.empty() ||
         std::ranges::any_of(facts.survived, [&](const Survived& survived) {
           if (facts.raised && isFailedSearchForGpu(survived)) return false;
           return survived.wasLastOfItsProcess || !survived.isOutOfMemory;
         });
}

bool nothingPointsAtGpu(const Facts& facts) {
  return facts.ending.state == Ending::State::Failed && !facts.failure &&
         !facts.error().is(ErrorKind::GpuError) && !facts.error().is(ErrorKind::AboutGpu) &&
         !facts.error().is(ErrorKind::HidesCause) &&
         std::ranges::none_of(facts.processes, diedInCuda);
}

Text describeOwnFailure(const Facts& facts) {
  const Text ended = describeEnding(facts.ending);
  if (facts.raised) return tr("the job raised {error}", facts.exception()->headline());
  if (facts.coverage.driver) return tr("the job {ended}, and nothing points at the GPU", ended);
  return facts.gaps.empty() ? tr("the job {ended}, and made no CUDA call", ended)
                            : tr("the job {ended}, and no CUDA call is on record", ended);
}

}  // namespace

Answer rules::notCuda(const Facts& facts) {
  if (!nothingPointsAtGpu(facts)) return No{"the job did not fail, or something points at the GPU"};
  if (isBareLibraryError(facts)) return No{"nothing tells where the exception arose"};
  if (!facts.coverage.run) {
    return Finding{
        Confidence::Likely,
        tr("this text has no GPU error"),
        {facts.raised ? tr("Its last exception is {error}", facts.exception()->headline())
                      : tr("It has no message of CUDA, its libraries or a framework about a "
                           "failure on the GPU.")}};
  }
  Finding finding{isRecordInconclusive(facts) ? Confidence::Possible : Confidence::Likely,
                  describeOwnFailure(facts), describeSurvived(facts)};
  if (!facts.coverage.driver) return finding;
  if (facts.survived.empty()) finding.evidence.push_back(tr("No recorded CUDA call failed."));
  if (!facts.raised) finding.fixes.push_back({tr("Read the job's own last error message.")});
  return finding;
}

Answer rules::mayBeUnseen(const Facts& facts) {
  return suspectIf(facts.coverage.run && nothingPointsAtGpu(facts) && isRecordInconclusive(facts),
                   "the record is whole, or points at the GPU");
}

Answer rules::mayBeSimulated(const Facts& facts) {
  if (!facts.isSimulated() || !facts.coverage.driver || !nothingPointsAtGpu(facts))
    return No{"no simulated job failed by itself"};
  return Finding{
      .confidence = Confidence::Likely,
      .evidence = {
          tr("Simulated kernels compute nothing, which breaks code that checks their results.")}};
}

Answer rules::mayHaveRecovered(const Facts& facts) {
  if (!facts.laterOutput.empty()) return Finding{.evidence = {facts.laterOutput}};
  if (!facts.failure && facts.error().is(ErrorKind::OnlyWarning))
    return Finding{.evidence = {tr("That is only a warning, so the job may have gone on.")}};
  if (!facts.failure || !facts.failure->hasLittleAfter) return No{"nothing followed the failure"};
  return Finding{.evidence = {tr("The process made a few small allocations after that failure, so "
                                 "it may have got past it.")}};
}

Answer rules::mayBeOwnMistake(const Facts& facts) {
  const bool isOfSetUp = facts.failure && facts.coverage.run && !wasRefusedMemory(facts) &&
                         !facts.gemm &&
                         (facts.failure->call.device == format::kNoDevice ||
                          facts.failure->call.api == format::Api::Runtime);
  const bool isUnplaced = nothingPointsAtGpu(facts) && isBareLibraryError(facts);
  return suspectIf(isOfSetUp || isUnplaced || facts.error().is(ErrorKind::MixedDevices) ||
                       (!facts.failure && std::ranges::any_of(facts.processes, diedInCuda)),
                   "no call was given something that it could not take");
}

}  // namespace cuwhy
