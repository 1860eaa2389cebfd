#include "causes/advice.h"

#include <fmt/core.h>

#include <cmath>

#include "base/diagnostics.h"
#include "common/settings.h"
#include "frameworks/activity.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

// PyTorch's pool reserves more than its tensors take: by these factors, or by the segment of the
// largest tensor if a small one comes to lie in it. Tensors of a few MiB pack badly.
constexpr double kMostWithGaps = 1.12;
constexpr double kMostWithGapsIfSmall = 1.25;
constexpr double kSmallTensorBytes = 64.0 * kMiB;
// A batch size is advised only if this many times it would not fit.
constexpr double kMostWasted = 1.5;
constexpr double kLeastBatchFraction = 0.001;

Text useLessInGeneral(const RemedyDetails& details) {
  switch (details.activity) {
    case Activity::Loading:
      return tr(
          "It failed while the model was being loaded, so batch size cannot help: load it in half "
          "precision or quantised, or split it over GPUs.");
    case Activity::Optimizing:
      return tr("Use a lighter optimizer, train only part of the model, or shard it over GPUs.");
    case Activity::Training:
      return details.isAtBatchOne ? Text()
                                  : tr("If a batch has more than one sample, make it smaller.");
    case Activity::Unknown:
      return details.isAtBatchOne
                 ? tr("Shorten or shrink the inputs, or use a smaller model or half precision.")
                 : tr("If a batch has more than one sample, make it smaller. If not, shrink the "
                      "inputs, or use a smaller model or half precision.");
    default:
      return details.isAtBatchOne
                 ? tr("Shorten or shrink the inputs, or use a smaller model or half precision.")
                 : tr("Give the model less at once: fewer samples, or shorter or smaller ones. "
                      "Half precision takes less too.");
  }
}

Text recomputeActivations(const Facts& facts) {
  const auto fix = fixFor(Remedy::RecomputeActivations, facts);
  return fix ? fix->text
             : tr("Shorten or shrink the inputs, use half precision, or recompute activations.");
}

// Of this batch; a whole number of samples if their number is known.
std::optional<double> findFractionThatFits(const Shortage& shortage, const TrainingBudget& budget) {
  if (!budget.bounds) return std::nullopt;
  const auto [least, most, largest, weightCopies] = *budget.bounds;
  const uint64_t constant = budget.constant() + weightCopies;
  const auto shareOf = [](uint64_t room, double bytes) {
    return static_cast<double>(room) / std::max(bytes, 1.0);
  };
  const uint64_t room = minusOrZero(shortage.safeLimit(), constant);
  const bool areSmall =
      shareOf(room, static_cast<double>(most)) * static_cast<double>(largest) < kSmallTensorBytes;
  const double gaps = areSmall ? kMostWithGapsIfSmall : kMostWithGaps;
  double surely = std::min(shareOf(room, std::max(gaps * static_cast<double>(most),
                                                  static_cast<double>(most + largest))),
                           1 / gaps);
  const double perhaps = shareOf(minusOrZero(shortage.limit() + budget.gradientsToCome, constant),
                                 static_cast<double>(least));
  double larger = surely * kMostWasted;
  if (const auto samples = static_cast<double>(budget.batchSize); samples != 0) {
    const double batch = std::floor(surely * samples);
    surely = batch / samples;
    larger = std::ceil(batch * kMostWasted) / samples;
  }
  trace(fmt::format("a batch of {} takes {} to {} beside {}: {:.3f} of it fits, and {:.3f} may",
                    budget.batchSize, formatSize(least), formatSize(most), formatSize(constant),
                    surely, perhaps));
  const bool isClose = larger >= 1 || larger > perhaps;
  return surely >= kLeastBatchFraction && isClose ? std::optional(surely) : std::nullopt;
}

}  // namespace

Fix raiseTheCap(const Shortage& shortage) {
  const Size least{shortage.leastCap()};
  const std::string value = fmt::format("{}M", least.bytes / kMiB);
  const std::string& group = shortage.facts.cap->group;
  return {group.empty()
              ? tr("The least cap that gets past this point is {size} (--cap {value}); the rest of "
                   "the job may need more.",
                   least, value)
              : tr("The least cap that gets past this point is {size} (--cap {value}), for every "
                   "job in the group '{group}'; the rest of the job may need more.",
                   least, value, group),
          {{{kCapVariable, value}}}};
}

std::optional<Fix> shrinkTheBatch(const Shortage& shortage, const TrainingBudget& budget) {
  if (budget.wholeBatch == 0) return std::nullopt;
  const uint64_t lacking = minusOrZero(budget.constant() + budget.wholeBatch, shortage.safeLimit());
  if (budget.batchSize == 1)
    return Fix{tr("The batch size is already 1, so shorten or shrink the inputs.")};
  const auto fraction = findFractionThatFits(shortage, budget);
  if (!fraction) {
    const bool hasRoom = budget.constant() < shortage.safeLimit();
    const Text trial = fixFor(&poolOwner(shortage.facts), Remedy::FindBatchByTrying, shortage.facts)
                           .value_or(Fix{tr("`cuwhy fit --search` finds that out by trying.")})
                           .text;
    return Fix{sentences({hasRoom ? tr("Lower the batch size. The recording cannot tell how far.")
                                  : tr("The recording cannot tell whether a smaller batch fits."),
                          trial}),
               {},
               hasRoom ? std::max(lacking, shortage.shortfall()) : 0};
  }
  const double shown = *fraction;
  const int64_t batch = std::llround(shown * static_cast<double>(budget.batchSize));
  const std::string percent = shown < 0.02 ? fmt::format("{:.1f}", std::floor(shown * 1000) / 10)
                                           : fmt::format("{:.0f}", std::floor(shown * 100));
  const Text share = tr("About {percent}% of this batch should fit.", percent);
  const auto saves = static_cast<uint64_t>((1 - shown) * static_cast<double>(budget.wholeBatch));
  const Text saving = tr("That saves about {size}.", Size{saves});
  if (batch == 0) return Fix{sentences({share, saving}), {{}, {{"batch_fraction", shown}}}, saves};
  const auto setting = fixFor(Remedy::SetBatchSize, shortage.facts,
                              {.count = batch, .pieces = (budget.batchSize + batch - 1) / batch});
  return Fix{sentences({share,
                        setting ? setting->text
                                : tr("Lower the batch size from {before} to {batch}.",
                                     budget.batchSize, batch),
                        saving}),
             {{}, {{"batch_fraction", shown}, {"batch_size", static_cast<double>(batch)}}},
             saves};
}

Fix useLessMemory(const Facts& facts) {
  const RemedyDetails details{.activity = activityOf(facts),
                              .isAtBatchOne = facts.error().batchSize == 1};
  const bool hasBatch =
      details.activity != Activity::Loading && details.activity != Activity::Optimizing;
  const auto own = fixFor(Remedy::UseLess, facts, details);
  const bool mayHaveState = details.isAtBatchOne && hasBatch && mayBeTraining(details.activity);
  return {sentences({details.isAtBatchOne && hasBatch ? tr("The batch size is already 1.") : Text(),
                     own ? own->text : useLessInGeneral(details),
                     details.activity == Activity::Training ? recomputeActivations(facts) : Text(),
                     mayHaveState ? tr("In training, a lighter optimizer or fewer trained layers "
                                       "save what no batch size can.")
                                  : Text()})};
}

std::optional<Text> describeNode(const Facts& facts) {
  const ErrorReport& error = facts.error();
  if (error.node.empty() || !error.requested) return std::nullopt;
  return tr("The node {node} needed {size}.", error.node, Size{*error.requested});
}

bool isScratchRefused(const Shortage& shortage) {
  const uint64_t temporaries = shortage.failure.poolFigure("temporaries").value_or(0);
  return temporaries > (shortage.requested + shortage.beside) / 4;
}

std::optional<int> defaultShare(uint64_t bytes, const Shortage& shortage) {
  constexpr double kRounding = 4 * kMiB;
  const uint64_t total = enforcedCap(shortage.facts).value_or(shortage.total);
  const uint64_t free = minusOrZero(shortage.limit() + shortage.withheld, shortage.overhead);
  for (const Framework* framework : frameworks()) {
    for (const double share : framework->defaultShares) {
      for (const uint64_t whole : {total, free}) {
        if (std::abs(static_cast<double>(whole) * share - static_cast<double>(bytes)) <= kRounding)
          return static_cast<int>(std::lround(share * 100));
      }
    }
  }
  return std::nullopt;
}

const Framework* ownerOfRefusedBlock(const Shortage& shortage) {
  const Failure& failure = shortage.failure;
  const Framework* framework = upFrontFrameworkIn(failure.stack);
  if (framework == nullptr || failure.isTensorRefusal) return nullptr;
  const bool isItsBlock =
      framework->upFront == Framework::UpFront::FixedSize
          ? framework->isUpFrontCall(failure.stack) && failure.call.name == "cuMemAlloc"
          : defaultShare(shortage.requested, shortage).has_value();
  return isItsBlock ? framework : nullptr;
}

}  // namespace cuwhy
