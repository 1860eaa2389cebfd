// The call that was refused takes the host's memory.
#include <fmt/core.h>

#include "causes/causes.h"
#include "causes/phrases.h"
#include "facts/statuses.h"

namespace cuwhy {

std::optional<Verdict> findPinnedHostMemory(const Facts& facts) {
  const RecordedCall* refusal = facts.failure ? facts.failure->refusal() : nullptr;
  if (refusal == nullptr || !allocatesHostMemory(*refusal)) return std::nullopt;
  const Bytes requested = facts.failure->requested;
  return Verdict{
      "pinned-host-memory",
      Confidence::Proven,
      "out of pinned host memory (RAM); the GPU's memory is not the problem",
      {facts.pasted ? "The call that was refused takes host memory."
                    : fmt::format("{} was refused{}, with {} pinned by this process already.",
                                  refusal->name, requested ? " " + formatSize(*requested) : "",
                                  formatSize(facts.pinnedHostBytes))},
      {{facts.coverage.python || facts.pasted
            ? "Pin less: pass pin_memory=False to the DataLoader or drop "
              "pin_memory(), or lower num_workers and prefetch_factor."
            : "Pin less at once, or use ordinary host memory at " +
                  placeOf(facts.failure->stack, facts) + "."},
       {"Or give the job more RAM, and check ulimit -l and the container's memory limit."}}};
}

}  // namespace cuwhy
