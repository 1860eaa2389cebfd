// The cap refused a request that the GPU had room for.
#include "causes/advice.h"
#include "causes/rule.h"
#include "causes/savings.h"
#include "frameworks/frameworks.h"

namespace cuwhy {

Answer rules::capReached(const Shortage& shortage) {
  if (!shortage.isCap) return No{"the cap did not refuse, or the GPU had no room either"};
  Finding finding = shortage.finding(
      Confidence::Proven, tr("the job reached its cap of {cap}", Size{*shortage.memory.cap}),
      {shortage.describe()});
  if (const Size others{shortage.groupBytes()}; others.bytes != 0) {
    const std::string& group = shortage.facts.cap->group;
    finding.evidence.push_back(
        group.empty()
            ? tr("Processes that were not recorded held {size} of the cap.", others)
            : tr("Other jobs in the group '{group}' held {size} of the cap.", group, others));
  }
  if (!shortage.failure.capRefusal) {
    finding.confidence = Confidence::Likely;
    finding.evidence.push_back(
        tr("{framework} sizes its pool by the cap.", poolOwner(shortage.facts).name));
  }
  if (shortage.memory.free)
    finding.evidence.push_back(tr("The GPU itself had {free} free.", Size{*shortage.memory.free}));
  addFix(finding, raiseTheCap(shortage));
  for (const Fix& fix : saveActivations(shortage, budgetOf(shortage))) addFix(finding, fix);
  return finding;
}

}  // namespace cuwhy
