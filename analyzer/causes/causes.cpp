#include "causes/causes.h"

#include "causes/phrases.h"

namespace cuwhy {
namespace {

Verdict firstAnswer(const Facts& facts) {
  for (const auto find : {findUnseenJob, findNoFailure, findKilled, findSimulationArtefact,
                          findGemmBadArgument, findGpuTooSmall, findNotCuda}) {
    if (auto verdict = find(facts)) return *verdict;
  }
  return describeUnknown(facts);
}

}  // namespace

Verdict judge(const Facts& facts) {
  Verdict verdict = firstAnswer(facts);
  if (facts.coverage.driver) {
    for (const Note& note : facts.unseen) {
      verdict.evidence.push_back("cuwhy " + describeUnseen(note) + ".");
    }
  }
  return verdict;
}

}  // namespace cuwhy
