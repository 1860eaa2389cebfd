#include "causes/batch_bounds.h"

#include "causes/rest_of_pass.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

// For each logit, cross-entropy's backward pass has its log-softmax and two gradients, in float32.
// A loop that has a variable for the logits keeps those too. Under autocast, some are in 16 bits.
constexpr uint64_t kBytesOfALogit = 12;
constexpr uint64_t kBytesOfAKeptLogit = 16;
constexpr uint64_t kLeastUnderAutocast = 10;
// A layer that is recomputed takes this many times its input, which is all that it kept.
constexpr uint64_t kLeastRecomputed = 8;
constexpr uint64_t kMostRecomputed = 40;
constexpr int64_t kShardPadding = 16;  // by which a sum of shards may miss the vocabulary
constexpr uint64_t kLargestVocabulary = 1 << 24;

uint64_t rowsOf(const TensorShape& shape) {
  double rows = 1;
  for (size_t i = 0; i + 1 < shape.sizes.size(); ++i) rows *= static_cast<double>(shape.sizes[i]);
  return static_cast<uint64_t>(std::clamp(rows, 0.0, 0x1p32));
}

bool isMatrixOrSequence(const Holder& holder) {
  return holder.shape && holder.shape->sizes.size() >= 2 && holder.shape->sizes.size() <= 3;
}

// The number of rows that most of the bytes have.
uint64_t usualRows(const std::vector<Holder>& tensors) {
  std::map<uint64_t, uint64_t> bytesByRows{{0, 0}};
  for (const Holder& holder : tensors) {
    if (isMatrixOrSequence(holder)) bytesByRows[rowsOf(*holder.shape)] += holder.bytes;
  }
  return std::ranges::max_element(bytesByRows, {}, [](const auto& each) { return each.second; })
      ->first;
}

// What the live tensors show of a pass.
struct Seen {
  uint64_t all = 0;
  uint64_t logits = 0;
  uint64_t logitRows = 0;
  uint64_t largest = 0;  // of the others
  bool isCheckpointed = false;
};

Seen sumUp(const std::vector<Holder>& tensors, int64_t vocabulary) {
  Seen seen;
  for (const Holder& holder : tensors) {
    seen.all += holder.bytes;
    seen.isCheckpointed = seen.isCheckpointed || isIn(Code::Recomputes, holder.stack);
    if (isMatrixOrSequence(holder) && vocabulary != 0 &&
        std::abs(holder.shape->sizes.back() - vocabulary) < kShardPadding) {
      seen.logits += holder.bytes;
      seen.logitRows = std::max(seen.logitRows, rowsOf(*holder.shape));
    } else {
      seen.largest = std::max(seen.largest, holder.bytes / holder.count);
    }
  }
  return seen;
}

// The least and the most bytes for each logit.
std::pair<uint64_t, uint64_t> bytesOfALogit(const Facts& facts, const RestOfPass& rest) {
  const Stack& stack = facts.failure->stack;
  if (isIn(Code::MayChunkLoss, stack)) return {0, kBytesOfAKeptLogit};
  if (isIn(Code::DropsLogits, stack)) return {kBytesOfALogit, kBytesOfALogit};
  const bool hasHalves = std::ranges::any_of(facts.holders, [](const Holder& holder) {
    return holder.shape && holder.shape->dtype.ends_with("float16");
  });
  if (!hasHalves || isIn(Code::WidensLogits, stack)) return {kBytesOfALogit, kBytesOfAKeptLogit};
  return {rest.weightCopies != 0 ? kLeastUnderAutocast : kBytesOfALogit / 2, kBytesOfAKeptLogit};
}

// A decoder may have far fewer tokens than its encoder has rows.
uint64_t fewestTokens(const std::vector<Holder>& tensors, int64_t batchSize, uint64_t rows) {
  for (const Holder& holder : tensors) {
    const auto& shape = holder.shape;
    if (shape && shape->dtype == "int64" && shape->sizes.size() == 2 &&
        shape->sizes[0] == batchSize)
      rows = std::min(rows, rowsOf(*shape) * static_cast<uint64_t>(shape->sizes[1]));
  }
  return rows;
}

// A job that is in its second step has been through a whole pass, with less optimizer state.
Bytes peakOfEarlierPass(const Shortage& shortage) {
  const Facts& facts = shortage.facts;
  const Bytes peak = facts.processes[shortage.failure.process].peakTensors;
  if (!peak || facts.position->step <= 1U || facts.grownInput) return std::nullopt;
  uint64_t parameters = 0;
  for (const Model& model : facts.models) parameters += model.parameterBytes;
  return minusOrZero(*peak, parameters);
}

}  // namespace

std::optional<BatchBounds> findBatchBounds(const Shortage& shortage,
                                           const std::vector<Holder>& tensors, int64_t batchSize) {
  const Facts& facts = shortage.facts;
  // Without gradients nothing is kept, so a layer that has run does not show what it took.
  if (!facts.position ||
      (facts.position->phase != Phase::Forward && facts.position->phase != Phase::Backward))
    return std::nullopt;
  const bool isBackward = facts.position->phase == Phase::Backward;
  const uint64_t rows = usualRows(tensors);
  const auto projected = projectRestOfPass(facts, rows);
  const RestOfPass rest = projected.value_or(RestOfPass{});
  const Seen seen = sumUp(tensors, rest.vocabulary);
  uint64_t liveCopies = 0;
  for (const ModelPart& part : facts.modelParts) liveCopies += part.weightCopies;
  const uint64_t live = minusOrZero(seen.all, liveCopies);

  const Bytes earlier = peakOfEarlierPass(shortage);
  if (!projected && !isBackward) {
    if (!earlier) return std::nullopt;
    return BatchBounds{live, std::max(live, *earlier), seen.largest, liveCopies};
  }

  // The peak comes at the loss, or in the last layer's backward pass.
  const auto logitsOf = [&](uint64_t expectedRows) {
    return (seen.logitRows != 0 || isBackward ? seen.logitRows : expectedRows) *
           std::min(static_cast<uint64_t>(rest.vocabulary), kLargestVocabulary);
  };
  const auto [leastEach, mostEach] = bytesOfALogit(facts, rest);
  const bool recomputes = seen.isCheckpointed || isIn(Code::Recomputes, facts.failure->stack);
  const uint64_t layer = rest.largestLayer != 0 ? rest.largestLayer : seen.largest;
  const uint64_t leastExtra = std::max(logitsOf(fewestTokens(tensors, batchSize, rows)) * leastEach,
                                       recomputes && !isBackward ? kLeastRecomputed * layer : 0);
  // Where the last of the repeated layers gives the output, a loss on it has temporaries as large.
  const bool endsInLayer =
      rest.largestLayer != 0 && rest.most == rest.least && rest.vocabulary == 0;
  const uint64_t temporaries = (endsInLayer ? 4 : 2) * seen.largest;
  const uint64_t mostExtra =
      std::max(logitsOf(rows) * mostEach, recomputes ? kMostRecomputed * layer : temporaries);
  // A refused tensor is part of what its layer was expected to keep.
  const uint64_t request = rest.largestLayer != 0 && !isBackward ? shortage.requested : 0;
  const uint64_t kept = minusOrZero(live, seen.logits + request);
  BatchBounds bounds{std::max(live, kept + rest.least + leastExtra),
                     std::max(live, kept + rest.most + mostExtra),
                     std::max(seen.largest, logitsOf(rows) * sizeof(float)), rest.weightCopies};
  if (earlier) bounds.most = std::max(bounds.least, std::min(bounds.most, *earlier));
  return bounds;
}

}  // namespace cuwhy
