// The call that was refused takes the host's memory.
#include "causes/rule.h"
#include "frameworks/frameworks.h"

namespace cuwhy {

Answer rules::pinnedHostMemory(const Facts& facts) {
  if (!wasRefusedHostMemory(facts)) return No{"no host memory was refused"};
  const RecordedCall* refusal = facts.failure->refusal();
  const std::string& call = refusal != nullptr ? refusal->name : facts.failure->call.name;
  const Bytes requested = facts.failure->requested;
  const Size pinned{facts.pinnedHostBytes};
  Finding finding{
      Confidence::Proven,
      tr("out of pinned host memory (RAM); the GPU's memory is not the problem"),
      {!facts.coverage.driver || call.empty() ? tr("The call that was refused takes host memory.")
       : requested
           ? tr("{call} was refused {request}, with {pinned} pinned by this process already.", call,
                Size{*requested}, pinned)
           : tr("{call} was refused, with {pinned} pinned by this process already.", call,
                pinned)}};
  const Text pinLess =
      tr("Pin less at once, or use ordinary host memory at {place}.", placeOfFailure(facts));
  addFix(finding, facts.coverage.python || facts.raised ? fixOr(pinLess, Remedy::PinLess, facts)
                                                        : Fix{pinLess});
  finding.fixes.push_back(
      {tr("Or give the job more RAM, and check ulimit -l and the container's memory limit.")});
  return finding;
}

}  // namespace cuwhy
