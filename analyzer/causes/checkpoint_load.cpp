// torch.load put a checkpoint on the GPU, beside the model that it is meant for.
#include <fmt/core.h>

#include "causes/causes.h"
#include "causes/phrases.h"

namespace cuwhy {

std::optional<Verdict> findCheckpointLoad(const Shortage& shortage) {
  const Facts& facts = shortage.facts;
  const bool isLoading = isUnderTorchLoad(shortage.failure.stack);
  const Stack* stack = isLoading ? &shortage.failure.stack : nullptr;
  uint64_t bytes = 0;
  for (const Holder& holder : facts.holders) {
    // What has become a parameter or an optimizer's state is no copy.
    if (holder.category != "other" || !holder.name.empty() || !isUnderTorchLoad(holder.stack))
      continue;
    bytes += holder.bytes;
    if (stack == nullptr) stack = &holder.stack;
  }
  const uint64_t withRequest = bytes + (isLoading ? shortage.requested : 0);
  if (stack == nullptr ||
      (!isLoading && bytes < std::max(shortage.shortfall(), shortage.limit() / 10)))
    return std::nullopt;

  Verdict verdict =
      shortage.verdict("checkpoint-load", Confidence::Likely,
                       isLoading ? "torch.load is putting a checkpoint on the GPU"
                                 : "a checkpoint from torch.load is still on the GPU");
  verdict.evidence.push_back(
      facts.pasted
          ? shortage.describe()
          : fmt::format("{} {} {}, beside {} that the job held anyway.", placeOf(*stack, facts),
                        isLoading ? "had asked for" : "holds", formatSize(withRequest),
                        formatSize(excess(shortage.memory.tensors.value_or(0), bytes))));
  verdict.evidence.emplace_back(
      "Tensors go back to the device that saved them, and load_state_dict copies them again.");
  if (shortage.strangers >= shortage.total / 4) {
    verdict.evidence.push_back("Other processes hold " + formatSize(shortage.strangers) +
                               " of that GPU.");
    verdict.alternatives = {"other-processes"};
  }
  verdict.fixes.push_back(
      {"Pass map_location=\"cpu\" to torch.load, at " + describeLine(*stack, facts)});
  return verdict;
}

}  // namespace cuwhy
