// The job succeeded, whatever it recovered from.
#include "causes/causes.h"
#include "causes/phrases.h"

namespace cuwhy {

std::optional<Verdict> findNoFailure(const Facts& facts) {
  if (facts.ending.state != Ending::State::Succeeded) return std::nullopt;
  Verdict verdict{"none", Confidence::Proven,
                  facts.ending.wasStoppedByFit ? "cuwhy fit stopped the job" : "the job succeeded",
                  describeSurvived(facts)};
  if (!facts.coverage.driver) verdict.evidence.emplace_back("It made no CUDA call.");
  for (const std::string& call : facts.missingCalls) {
    verdict.evidence.push_back("The simulator lacks " + call +
                               ", so on a GPU the job may take another path.");
  }
  return verdict;
}

}  // namespace cuwhy
