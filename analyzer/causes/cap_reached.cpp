// The cap refused a request that the GPU had room for.
#include <fmt/core.h>

#include "causes/advice.h"
#include "causes/causes.h"
#include "causes/training_budget.h"

namespace cuwhy {

std::optional<Verdict> findCapReached(const Shortage& shortage) {
  if (!shortage.isCap) return std::nullopt;
  Verdict verdict =
      shortage.verdict("cap-reached", Confidence::Proven,
                       "the job reached its cap of " + formatSize(*shortage.memory.cap));
  verdict.evidence.push_back(shortage.describe());
  if (const uint64_t others = shortage.failure.capRefusal->groupBytes) {
    const std::string& group = shortage.facts.cap->group;
    verdict.evidence.push_back(fmt::format("{} held {} of the cap.",
                                           group.empty()
                                               ? "Processes that were not recorded"
                                               : "Other jobs in the group '" + group + "'",
                                           formatSize(others)));
  }
  if (shortage.memory.free) {
    verdict.evidence.push_back("The GPU itself had " + formatSize(*shortage.memory.free) +
                               " free.");
  }
  verdict.fixes.push_back(raiseTheCap(shortage));
  if (auto fix = shrinkTheBatch(shortage)) verdict.fixes.push_back(std::move(*fix));
  return verdict;
}

}  // namespace cuwhy
