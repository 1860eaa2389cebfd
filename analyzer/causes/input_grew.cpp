// A line that worked earlier now asks for more.
#include <fmt/core.h>

#include "causes/advice.h"
#include "causes/causes.h"
#include "causes/phrases.h"

namespace cuwhy {
namespace {

struct Dimension {
  size_t index;
  int64_t earlier;
  int64_t now;
};

std::vector<Dimension> grownDimensions(const GrownInput& grown) {
  std::vector<Dimension> found;
  if (!grown.shape || !grown.earlierShape ||
      grown.shape->sizes.size() != grown.earlierShape->sizes.size())
    return found;
  for (size_t i = 0; i < grown.shape->sizes.size(); ++i) {
    if (grown.shape->sizes[i] > grown.earlierShape->sizes[i])
      found.push_back({i, grown.earlierShape->sizes[i], grown.shape->sizes[i]});
  }
  return found;
}

}  // namespace

std::optional<Verdict> findInputGrew(const Shortage& shortage) {
  const Facts& facts = shortage.facts;
  if (!facts.grownInput || shortage.isAbsurd() ||
      facts.grownInput->excessBytes < shortage.shortfall())
    return std::nullopt;
  const GrownInput& grown = *facts.grownInput;
  // A batch that is a little larger than the last tips over whatever else has filled the GPU.
  const bool isMuch = grown.excessBytes >= shortage.limit() / 10;
  const bool hasSettled =
      !facts.position || facts.position->step != 2 || facts.position->phase == Phase::Evaluation;
  if (!isMuch &&
      (!hasSettled || shortage.memory.cached > grown.excessBytes * 2 + shortage.limit() / 10))
    return std::nullopt;

  const auto text = [](const std::optional<TensorShape>& shape, uint64_t bytes) {
    return shape ? shape->text() + " (" + formatSize(bytes) + ")" : formatSize(bytes);
  };
  const auto dimensions = grownDimensions(grown);
  Verdict verdict = shortage.verdict(
      "input-grew", Confidence::Likely,
      dimensions.empty()
          ? "a line that worked earlier now asks for more"
          : fmt::format("an input grew, from {} to {} in dimension {}", dimensions[0].earlier,
                        dimensions[0].now, dimensions[0].index));
  verdict.evidence.push_back(fmt::format(
      "{} now asks for {}. The largest that it had before was {}.", placeOf(grown.stack, facts),
      text(grown.shape, grown.bytes), text(grown.earlierShape, grown.earlierBytes)));
  if (dimensions.empty()) {
    verdict.fixes.push_back({"Split the work there into pieces of at most " +
                             formatSize(grown.earlierBytes) + ", which has fitted."});
    return verdict;
  }
  const Dimension& first = dimensions.front();
  Fix fix{fmt::format(
      "Keep dimension {} at {} or less, which has fitted: {}.", first.index, first.earlier,
      isInHuggingFaceTrainer(grown.stack, "evaluation_loop")
          ? "lower per_device_eval_batch_size, or truncate the samples"
      : first.index == 0
          ? "split this batch, or shorten its samples"
          : "truncate or resize the samples, or give the large ones a smaller batch")};
  fix.values["size"] = static_cast<double>(first.earlier);
  verdict.fixes.push_back(std::move(fix));
  return verdict;
}

}  // namespace cuwhy
