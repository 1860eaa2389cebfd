#include "causes/training_budget.h"

#include <algorithm>

#include "base/text_lines.h"
#include "common/size.h"
#include "frameworks/frameworks.h"
#include "frameworks/tensor_makers.h"

namespace cuwhy {
namespace {

constexpr int64_t kSmallestVocabulary = 30'000;

int64_t leadingSize(const Holder& holder) {
  return holder.shape && holder.shape->sizes.size() > 1 ? holder.shape->sizes.front() : 0;
}

// What an earlier exception keeps is from another pass, which no smaller batch shrinks.
bool growsWithBatch(const Holder& holder) {
  return (holder.category == Category::Activation || holder.category == Category::KvCache) &&
         !holder.isHeldByException();
}

bool isInput(const Holder& holder) {
  return holder.category == Category::Other && !holder.isHeldByException();
}

// Products flatten the batch together with the sequence, so it is the least of the first dimensions
// that most of the others are multiples of.
int64_t findBatchSize(const std::vector<Holder>& activations, uint64_t total) {
  int64_t batch = 0;
  for (const Holder& candidate : activations) {
    const int64_t size = leadingSize(candidate);
    if (size <= 0 || (batch != 0 && size >= batch)) continue;
    uint64_t equal = 0;
    uint64_t multiples = 0;
    for (const Holder& other : activations) {
      if (leadingSize(other) == size) equal += other.bytes;
      if (leadingSize(other) > 0 && leadingSize(other) % size == 0) multiples += other.bytes;
    }
    if (equal >= total / 25 && multiples >= total / 10 * 7) batch = size;
  }
  return batch;
}

// Where a model has moved the batch to another dimension, its input still has it first.
int64_t findInputRows(const std::vector<Holder>& activations, uint64_t total, const Facts& facts) {
  for (const Holder& input : facts.holders) {
    const int64_t rows = leadingSize(input);
    if (!isInput(input) || !input.name.empty() || input.count != 1 || rows <= 0) continue;
    uint64_t alike = 0;
    for (const Holder& holder : activations) {
      if (leadingSize(holder) > 0 &&
          (leadingSize(holder) % rows == 0 || std::ranges::count(holder.shape->sizes, rows) != 0))
        alike += holder.bytes;
    }
    if (alike >= total / 10 * 7) return rows;
  }
  return 0;
}

// A language model's widest matrix has a row for each word. Packed 4-bit weights are one column.
int64_t widestLayer(const Facts& facts) {
  int64_t widest = 0;
  for (const Holder& holder : facts.holders) {
    if (holder.category == Category::Parameter && holder.shape && holder.shape->sizes.size() == 2 &&
        holder.shape->sizes[1] > 1)
      widest = std::max(widest, leadingSize(holder));
  }
  return widest;
}

// A language model's logits come last, and with their softmax and gradient can outweigh all the
// rest.
uint64_t widestLayerAhead(const std::vector<Holder>& activations, int64_t widest) {
  const Holder& most = *std::ranges::max_element(activations, {}, &Holder::bytes);
  if (!most.shape || most.shape->sizes.size() < 2 || most.shape->sizes.size() > 3) return 0;
  double rows = 1;
  for (size_t i = 0; i + 1 < most.shape->sizes.size(); ++i)
    rows *= static_cast<double>(most.shape->sizes[i]);
  const bool isAhead = std::ranges::none_of(activations, [&](const Holder& holder) {
    return holder.shape && !holder.shape->sizes.empty() && holder.shape->sizes.back() >= widest;
  });
  return isAhead ? static_cast<uint64_t>(std::min(rows * static_cast<double>(widest) * 4, 0x1p56))
                 : 0;
}

// Empty unless the widest layer is a vocabulary, which has no hidden layer's tensors.
std::vector<Holder> logitsAmong(std::vector<Holder> activations, int64_t widest) {
  std::erase_if(activations, [&](const Holder& holder) {
    return widest < kSmallestVocabulary || !holder.shape || holder.shape->sizes.empty() ||
           holder.shape->sizes.back() != widest;
  });
  return activations;
}

void projectLayers(const Facts& facts, double progress, TrainingBudget& budget) {
  double bytes = 0;
  double count = 0;
  for (const Layer& layer : facts.activationsByLayer) {
    if (layer.name.empty() || !isDigit(layer.name.back())) continue;
    bytes += static_cast<double>(layer.bytes);
    ++count;
  }
  budget.inLayers = static_cast<uint64_t>(std::min(bytes / progress, 0x1p60));
  budget.layers = static_cast<uint64_t>(count / progress);
}

bool isBackward(const Facts& facts) {
  return facts.position && facts.position->phase == Phase::Backward;
}

bool isGradientRefused(const Facts& facts) {
  const auto& shape = facts.failure->tensor;
  return isBackward(facts) && shape && std::ranges::any_of(facts.holders, [&](const Holder& each) {
           return each.category == Category::Parameter &&
                  sortedSizes(each.shape) == sortedSizes(shape);
         });
}

void projectBatch(const Shortage& shortage, TrainingBudget& budget) {
  const Facts& facts = shortage.facts;
  const Phase phase = facts.position ? facts.position->phase : Phase::Load;
  std::vector<Holder> activations;
  std::ranges::copy_if(facts.holders, std::back_inserter(activations), growsWithBatch);
  if (phase != Phase::Load && phase != Phase::Optimizer && shortage.failure.isTensorRefusal &&
      !isGradientRefused(facts)) {
    activations.push_back({.bytes = std::min(shortage.requested, uint64_t{1} << 56),
                           .count = 1,
                           .shape = shortage.failure.tensor});
  }
  uint64_t largest = 0;
  for (const Holder& holder : activations) {
    budget.activations += holder.bytes;
    largest = std::max(largest, holder.bytes / holder.count);
  }
  if (budget.activations == 0 || phase == Phase::Optimizer || phase == Phase::Load) return;
  budget.batchSize = findBatchSize(activations, budget.activations);
  // A dimension that no input begins with may be something else, such as attention's three
  // projections.
  const bool isAnInputs = std::ranges::any_of(facts.holders, [&](const Holder& holder) {
    return isInput(holder) && leadingSize(holder) == budget.batchSize;
  });
  if (const int64_t rows = findInputRows(activations, budget.activations, facts);
      budget.batchSize == 0 || (!isAnInputs && rows > 1)) {
    budget.batchSize = rows;
  }

  // Inputs and a loss are made outside any module, but have the batch's rows.
  int64_t mostRows = 0;
  for (const Holder& holder : activations) mostRows = std::max(mostRows, leadingSize(holder));
  uint64_t inputs = 0;
  std::vector<Holder> withInputs = activations;
  for (const Holder& holder : facts.holders) {
    const int64_t rows = leadingSize(holder);
    if (isInput(holder) && budget.batchSize != 0 && rows > 0 && rows <= mostRows &&
        rows % budget.batchSize == 0 && holder.count <= 4) {
      inputs += holder.bytes;
      withInputs.push_back(holder);
    }
  }
  budget.beside = minusOrZero(budget.beside, inputs);

  budget.bounds = findBatchBounds(shortage, withInputs, budget.batchSize);
  const int64_t widest = widestLayer(facts);
  const uint64_t ahead = phase == Phase::Backward ? 0 : widestLayerAhead(activations, widest);
  if (phase == Phase::Evaluation) {
    budget.wholeBatch = inputs + budget.activations + 2 * std::max(largest, ahead);
    return;
  }
  // Without the modules' order, it is taken to have come a quarter of the way.
  const std::vector<Holder> logits = logitsAmong(activations, widest);
  const bool isThrough =
      phase == Phase::Backward || facts.place.moduleClass.empty() || !logits.empty();
  const double progress = isThrough ? 1 : std::max(facts.forwardProgress.value_or(0.25), 0.01);
  budget.wholeBatch = inputs +
                      static_cast<uint64_t>(std::min(
                          static_cast<double>(budget.activations) / progress * 1.1, 0x1p60)) +
                      2 * largest + 4 * ahead;
  if (const auto& bounds = budget.bounds) {
    budget.wholeBatch =
        std::clamp(budget.wholeBatch, bounds->least, bounds->most) + bounds->weightCopies;
  }
  projectLayers(facts, progress, budget);
  if (widest >= kSmallestVocabulary) budget.logits = 4 * ahead;
  for (const Holder& holder : logits)
    budget.logits += holder.bytes + (holder.bytes / holder.count == largest ? largest : 0);
  budget.logits = std::min(budget.logits, budget.wholeBatch);
}

}  // namespace

TrainingBudget budgetOf(const Shortage& shortage) {
  const Facts& facts = shortage.facts;
  std::map<Category, uint64_t> live;
  uint64_t buckets = 0;
  for (const Holder& holder : facts.holders) {
    if (!holder.isTensor) continue;
    if (holder.name == kDdpBuckets) {
      buckets += holder.bytes;
    } else {
      live[holder.isHeldByException() ? Category::Other : holder.category] += holder.bytes;
    }
  }
  TrainingBudget budget{live[Category::Parameter]};
  budget.beside = shortage.overhead + shortage.memory.siblingProcesses.value_or(0) +
                  shortage.memory.direct.value_or(0) + live[Category::Other];

  bool isStateKnown = true;
  for (const Model& model : facts.models) {
    budget.gradients += model.trainedBytes;
    budget.state += stateBytesOf(model).value_or(0);
    isStateKnown = isStateKnown && stateBytesOf(model);
    if (stepTakesScratch(model, facts))
      budget.stepScratch = std::max(budget.stepScratch, model.trainedBytes);
  }
  // What is live in the optimizer's step includes its scratch.
  const bool isInStep = facts.position && facts.position->phase == Phase::Optimizer;
  if (!isStateKnown || budget.gradients == 0 || !isInStep)
    budget.state = std::max(budget.state, live[Category::Optimizer]);
  // A backward pass makes gradients whether or not there is an optimizer. Before it has begun, a
  // batch must only leave room for them.
  if (budget.gradients == 0 && isBackward(facts) && live[Category::Gradient] != 0) {
    budget.gradients = facts.trainableBytes;
  } else if (budget.gradients == 0 && facts.position && facts.position->phase == Phase::Forward &&
             !std::ranges::all_of(facts.models, &Model::isInEvalMode)) {
    budget.beside += facts.trainableBytes;
    budget.gradientsToCome = facts.trainableBytes;
  }
  budget.gradientsToCome += minusOrZero(budget.gradients, live[Category::Gradient]);
  budget.gradients = std::max(budget.gradients, live[Category::Gradient]);
  const bool areInBuckets = std::ranges::any_of(
      facts.models, [](const Model& model) { return hasOption(model, "bucket_view"); });
  // Old buckets may outlive their rebuilding, but only until there are gradients again.
  budget.buckets = areInBuckets ? minusOrZero(buckets, budget.gradients) : buckets;
  if (budget.gradients != 0) budget.buckets = std::min(budget.buckets, budget.gradients);
  budget.gradients += budget.buckets;
  projectBatch(shortage, budget);
  return budget;
}

bool isTooLargeAtAnyBatch(const TrainingBudget& budget, const Shortage& shortage, uint64_t limit) {
  const uint64_t fixed = budget.model() + budget.stepScratch + shortage.overhead;
  // A job that has been through its optimizer's step has shown that they fit.
  const auto& position = shortage.facts.position;
  const bool hasStepped =
      position && (position->step > 1 || position->isPastCounting) &&
      position->phase != Phase::Optimizer &&
      std::ranges::count(shortage.facts.holders, Category::Optimizer, &Holder::category) != 0;
  return budget.gradients != 0 && !hasStepped && fixed > limit;
}

}  // namespace cuwhy
