// A checkpoint was loaded onto the GPU, beside the model that it is meant for.
#include "causes/rule.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

constexpr Share kCheckpointThatMatters{1, 10};  // of the room
constexpr Share kNeighboursWorthNaming{1, 4};   // of the GPU

}  // namespace

Answer rules::checkpointLoad(const Shortage& shortage) {
  const Facts& facts = shortage.facts;
  const bool isLoading = isIn(Code::LoadsCheckpoint, shortage.failure.stack);
  const Stack* stack = isLoading ? &shortage.failure.stack : nullptr;
  uint64_t bytes = 0;
  for (const Holder& holder : facts.holders) {
    // What has become a parameter or an optimizer's state is no copy.
    if (holder.category != Category::Other || !holder.name.empty() ||
        !isIn(Code::LoadsCheckpoint, holder.stack))
      continue;
    bytes += holder.bytes;
    if (stack == nullptr) stack = &holder.stack;
  }
  if (stack == nullptr) return No{"no checkpoint is on the GPU"};
  if (!isLoading &&
      bytes < std::max(shortage.shortfall(), kCheckpointThatMatters.of(shortage.limit())))
    return No{"the checkpoint is too small to matter"};

  const Text place = placeOf(*stack, facts);
  const Size beside{minusOrZero(shortage.memory.tensors.value_or(0), bytes)};
  Finding finding = shortage.finding(
      Confidence::Likely,
      isLoading ? tr("a checkpoint is being loaded onto the GPU")
                : tr("a checkpoint that was loaded is still on the GPU"),
      {!shortage.knowsHolders() ? shortage.describe()
       : isLoading ? tr("{place} had asked for {size}, beside {rest} that the job held anyway.",
                        place, Size{bytes + shortage.requested}, beside)
                   : tr("{place} holds {size}, beside {rest} that the job held anyway.", place,
                        Size{bytes}, beside),
       tr("Its tensors are put on the GPU, and the model then makes its own copy of them.")});
  if (shortage.neighbours >= kNeighboursWorthNaming.of(shortage.total))
    finding.evidence.push_back(
        tr("Other processes hold {size} of that GPU.", Size{shortage.neighbours}));
  addFix(finding, fixForPool(Remedy::LoadOnHost, facts, {describeLine(*stack, facts)}));
  return finding;
}

}  // namespace cuwhy
