#include "causes/causes.h"

#include "causes/phrases.h"

namespace cuwhy {
namespace {

std::optional<Verdict> findMemoryCause(const Facts& facts) {
  const auto shortage = findShortage(facts);
  if (!shortage) return std::nullopt;
  for (const auto find : {findRanksOnOneGpu, findOtherProcesses, findCapReached, findGpuTooSmall}) {
    if (auto verdict = find(*shortage)) return verdict;
  }
  return std::nullopt;
}

Verdict firstAnswer(const Facts& facts) {
  for (const auto find : {findUnseenJob, findNoFailure, findKilled, findSimulationArtefact,
                          findGemmBadArgument, findDuplicateGpu, findMemoryCause, findNotCuda}) {
    if (auto verdict = find(facts)) return *verdict;
  }
  return describeUnknown(facts);
}

}  // namespace

Verdict judge(const Facts& facts) {
  Verdict verdict = firstAnswer(facts);
  if (facts.firstToFail && !facts.ranks.empty() && facts.processes[*facts.firstToFail].rank) {
    verdict.summary =
        nameOfProcess(facts, *facts.firstToFail, false) + " failed first: " + verdict.summary;
  }
  if (facts.crossing) verdict.warnings.push_back({"cap-crossed", describeCrossing(facts)});
  if (facts.coverage.driver) {
    for (const Note& note : facts.unseen) {
      verdict.evidence.push_back("cuwhy " + describeUnseen(note) + ".");
    }
  }
  return verdict;
}

}  // namespace cuwhy
