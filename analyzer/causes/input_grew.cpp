// A line that worked earlier now asks for more.
#include "causes/advice.h"
#include "causes/rule.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

// A batch that is a little larger than the last tips over whatever else has filled the GPU.
constexpr Share kMuchGrowth{1, 10};  // of the room
// Less than this explains nothing, even where the request was only just refused.
constexpr Share kLeastExcess{1, 1000};  // of the room

// The first that has grown.
std::optional<size_t> grownDimension(const GrownInput& grown) {
  if (!grown.shape || !grown.earlierShape ||
      grown.shape->sizes.size() != grown.earlierShape->sizes.size())
    return std::nullopt;
  for (size_t i = 0; i < grown.shape->sizes.size(); ++i) {
    if (grown.shape->sizes[i] > grown.earlierShape->sizes[i]) return i;
  }
  return std::nullopt;
}

Text shapeAndSize(const std::optional<TensorShape>& shape, uint64_t bytes) {
  return shape ? tr("{shape} ({size})", shape->text(), Size{bytes}) : verbatim(formatSize(bytes));
}

Text limitDimension(size_t dimension, int64_t size, const Stack& stack, const Facts& facts) {
  if (const auto fix =
          fixFor(frameworkThat(Code::GathersPredictions, stack), Remedy::LimitEvaluation, facts,
                 {.count = size, .dimension = dimension}))
    return fix->text;
  return dimension == 0
             ? tr("Keep dimension {dimension} at {size} or less, which has fitted: split this "
                  "batch, or shorten its samples.",
                  dimension, size)
             : tr("Keep dimension {dimension} at {size} or less, which has fitted: truncate or "
                  "resize the samples, or give the large ones a smaller batch.",
                  dimension, size);
}

}  // namespace

Answer rules::inputGrew(const Shortage& shortage) {
  const Facts& facts = shortage.facts;
  if (!facts.grownInput || shortage.isAbsurd())
    return No{"no line asks for more than it got before"};
  const GrownInput& grown = *facts.grownInput;
  if (facts.leak && facts.leak->isJoinRefused)
    return No{"what grows is the results that are gathered"};
  if (facts.kvCache && grown.excessBytes < facts.kvCache->bytes)
    return No{"what grows is the cache of generated tokens"};
  if (grown.excessBytes < std::max(shortage.shortfall(), kLeastExcess.of(shortage.limit())))
    return No{"without the growth it would not fit either"};
  const uint64_t much = kMuchGrowth.of(shortage.limit());
  const bool hasSettled =
      !facts.position || facts.position->step != 2 || facts.position->phase == Phase::Evaluation;
  if (grown.excessBytes < much &&
      (!hasSettled || shortage.memory.cached > grown.excessBytes * 2 + much))
    return No{"the growth is small beside the optimizer's new state or the idle pool"};

  const Text evidence =
      tr("{place} now asks for {now}. The largest that it had before was {before}.",
         placeOf(grown.stack, facts), shapeAndSize(grown.shape, grown.bytes),
         shapeAndSize(grown.earlierShape, grown.earlierBytes));
  const auto dimension = grownDimension(grown);
  if (!dimension) {
    Finding finding = shortage.finding(
        Confidence::Likely, tr("a line that worked earlier now asks for more"), {evidence});
    finding.fixes = {{tr("Split the work there into pieces of at most {size}, which has fitted.",
                         Size{grown.earlierBytes})}};
    return finding;
  }
  const int64_t earlier = grown.earlierShape->sizes[*dimension];
  Finding finding =
      shortage.finding(Confidence::Likely,
                       tr("an input grew, from {before} to {now} in dimension {dimension}", earlier,
                          grown.shape->sizes[*dimension], *dimension),
                       {evidence});
  finding.fixes = {{limitDimension(*dimension, earlier, grown.stack, facts),
                    {{}, {{"size", static_cast<double>(earlier)}}}}};
  return finding;
}

}  // namespace cuwhy
