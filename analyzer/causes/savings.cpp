#include "causes/savings.h"

#include <algorithm>

#include "causes/advice.h"
#include "causes/rule.h"
#include "frameworks/activity.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

constexpr Share kWorthAdvising{1, 5};  // of a pass's activations
// Of what each remedy applies to. Checkpointing keeps each layer's input, autocast leaves norms and
// losses in float32, and a chunked loss has one chunk at a time.
constexpr Share kSavedByCheckpointing{17, 20};
constexpr Share kSavedByAutocast{2, 5};
constexpr Share kSavedByChunks{7, 8};
constexpr uint64_t kFewestLayers = 3;

std::optional<Fix> advise(Remedy remedy, uint64_t saves, uint64_t lacking, const Facts& facts) {
  const auto fix = fixForPool(remedy, facts);
  if (!fix) return std::nullopt;
  const Text saving =
      saves >= lacking
          ? tr("That saves about {size}.", Size{saves})
          : tr("That saves about {size}, which may not be enough by itself.", Size{saves});
  return Fix{sentences({fix->text, saving}), {}, saves};
}

uint64_t savedByCheckpointing(const TrainingBudget& budget, const Facts& facts) {
  const bool isOn =
      isIn(Code::Recomputes, facts.failure->stack) || hasHolderIn(Code::Recomputes, facts);
  if (isOn || budget.layers < kFewestLayers) return 0;
  return kSavedByCheckpointing.of(budget.inLayers - budget.inLayers / budget.layers);
}

bool hasHalfPrecision(const Facts& facts) {
  return std::ranges::any_of(facts.holders, [](const Holder& holder) {
    return holder.shape && holder.shape->dtype.ends_with("float16");
  });
}

// Autocast also keeps a 16-bit copy of each weight for the backward pass.
uint64_t savedByAutocast(const TrainingBudget& budget, const Facts& facts) {
  if (hasHalfPrecision(facts)) return 0;
  return minusOrZero(kSavedByAutocast.of(minusOrZero(budget.wholeBatch, budget.logits)),
                     budget.parameters / 2);
}

uint64_t savedBySlicing(const TrainingBudget& budget, const Facts& facts) {
  if (activityOf(facts) != Activity::DecodingImage || budget.batchSize < 2) return 0;
  return budget.wholeBatch - budget.wholeBatch / static_cast<uint64_t>(budget.batchSize);
}

}  // namespace

std::vector<Fix> saveActivations(const Shortage& shortage, const TrainingBudget& budget) {
  const Facts& facts = shortage.facts;
  const auto smallerBatch = shrinkTheBatch(shortage, budget);
  if (!smallerBatch) return {};
  std::vector<Fix> fixes{*smallerBatch};
  const uint64_t lacking = minusOrZero(budget.constant() + budget.wholeBatch, shortage.safeLimit());
  const auto offer = [&](Remedy remedy, uint64_t saves) {
    if (saves <= kWorthAdvising.of(budget.wholeBatch)) return;
    if (auto fix = advise(remedy, saves, lacking, facts)) fixes.push_back(std::move(*fix));
  };
  if (facts.position->phase == Phase::Evaluation) {
    offer(Remedy::SliceVae, savedBySlicing(budget, facts));
    offer(Remedy::HalveWeights,
          hasHalfPrecision(facts) ? 0 : (budget.parameters + budget.wholeBatch) / 2);
  } else {
    offer(Remedy::Checkpoint, savedByCheckpointing(budget, facts));
    offer(Remedy::MixPrecision, savedByAutocast(budget, facts));
    offer(Remedy::ChunkLoss, kSavedByChunks.of(budget.logits));
  }
  rankBySaving(fixes);
  return fixes;
}

void rankBySaving(std::vector<Fix>& fixes) {
  std::ranges::stable_sort(fixes, std::greater{}, &Fix::saves);
}

}  // namespace cuwhy
