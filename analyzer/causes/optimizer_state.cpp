// Parameters, gradients and optimizer state do not fit, whatever the batch size.
#include "base/text_lines.h"
#include "causes/advice.h"
#include "causes/rule.h"
#include "causes/savings.h"
#include "causes/training_budget.h"
#include "frameworks/activity.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

// Of what the job can have beside its context.
constexpr Share kMostlyState{3, 4};
constexpr Share kFewActivations{1, 20};
constexpr Share kStateThatTips{1, 4};
constexpr Share kAdvisedFill{19, 20};
constexpr Share kModelWorthNaming{1, 50};    // of the parameters
constexpr Share kGathered{1, 4};             // of the parameters, under FSDP
constexpr Share kTrainedThatMatters{1, 10};  // of the gradients

Text describeModel(const Model& model) {
  const Size parameters{model.parameterBytes};
  if (model.trainedBytes == 0)
    return tr("{model}: parameters {parameters}, not trained.", model.name, parameters);
  const Bytes state = stateBytesOf(model);
  return state ? tr("{model}: parameters {parameters}, gradients {gradients}, {optimizer} state "
                    "{state}.",
                    model.name, parameters, Size{model.trainedBytes}, model.optimizer, Size{*state})
               : tr("{model}: parameters {parameters}, gradients {gradients}, {optimizer} state of "
                    "unknown size.",
                    model.name, parameters, Size{model.trainedBytes}, model.optimizer);
}

Texts describeModels(const Facts& facts, const TrainingBudget& budget) {
  constexpr size_t kMost = 4;
  Texts evidence;
  for (const Model& model : facts.models) {
    if (model.parameterBytes >= kModelWorthNaming.of(budget.parameters) && evidence.size() < kMost)
      evidence.push_back(describeModel(model));
  }
  if (evidence.empty()) {
    evidence.push_back(
        tr("Parameters {parameters}, gradients {gradients}, optimizer state {state} so far.",
           Size{budget.parameters}, Size{budget.gradients}, Size{budget.state}));
  }
  if (budget.buckets >= kModelWorthNaming.of(budget.gradients) && budget.buckets != 0)
    evidence.push_back(tr("DDP keeps a second copy of the gradients in its buckets: {size}.",
                          Size{budget.buckets}));
  if (budget.stepScratch != 0)
    evidence.push_back(
        tr("The optimizer's step takes another {size} for a moment.", Size{budget.stepScratch}));
  return evidence;
}

// Each GPU has its shards, the whole batch, and the layers that are being gathered.
std::optional<Fix> shardTheModel(const Shortage& shortage, const TrainingBudget& budget) {
  const uint64_t whole = budget.model() - budget.buckets + budget.stepScratch;
  const uint64_t room =
      minusOrZero(kAdvisedFill.of(shortage.safeLimit()),
                  budget.beside + std::max(budget.wholeBatch, budget.activations) +
                      kGathered.of(budget.parameters));
  const bool isSharded = hasHolderIn(Code::Shards, shortage.facts);
  const auto tool = fixForPool(Remedy::Shard, shortage.facts);
  if (room < kMiB || isSharded || !tool) return std::nullopt;
  const uint64_t gpus = std::max<uint64_t>((whole + room - 1) / room, 2);
  const uint64_t saves = budget.model() + budget.stepScratch - whole / gpus;
  return Fix{tr("Shard the model and its optimizer over {gpus} such GPUs, with {tool}. That "
                "saves about {size} on each.",
                gpus, tool->text, Size{saves}),
             {{}, {{"gpus", static_cast<double>(gpus)}}},
             saves};
}

std::vector<Fix> lightenTraining(const Shortage& shortage, const TrainingBudget& budget) {
  std::vector<Fix> fixes;
  const uint64_t room =
      kAdvisedFill.of(minusOrZero(shortage.safeLimit(), budget.beside + budget.activations));
  if (budget.stepScratch != 0 && budget.model() <= room) {
    fixes.push_back(*fixForPool(Remedy::FuseOptimizer, shortage.facts, {.bytes = budget.model()}));
    fixes.back().saves = budget.stepScratch;
  }
  if (const Size bare{budget.parameters + budget.gradients};
      budget.state != 0 && bare.bytes <= room) {
    const Size withEightBits{bare.bytes + budget.state / 4};
    const Text sgd =
        fixOr(tr("SGD without momentum"), Remedy::DropOptimizerState, shortage.facts).text;
    const auto eightBits = fixForPool(Remedy::QuantiseOptimizer, shortage.facts);
    const bool offersEightBits = eightBits && withEightBits.bytes <= room;
    fixes.push_back(
        {offersEightBits
             ? tr("Use a lighter optimizer: {adam} needs {adamSize} in all, and {sgd} {sgdSize}.",
                  eightBits->text, withEightBits, sgd, bare)
             : tr("Use a lighter optimizer: {sgd} needs {size}.", sgd, bare)});
    fixes.back().saves =
        budget.model() + budget.stepScratch - (offersEightBits ? withEightBits : bare).bytes;
  }
  std::vector<const Model*> trained;
  for (const Model& model : shortage.facts.models) {
    if (model.trainedBytes > kTrainedThatMatters.of(budget.gradients)) trained.push_back(&model);
  }
  if (const auto freeze = fixForPool(Remedy::Freeze, shortage.facts);
      freeze && trained.size() > 1) {
    const Size saves{trained[1]->trainedBytes + stateBytesOf(*trained[1]).value_or(0)};
    fixes.push_back(
        {tr("Both {first} and {second} are being trained. If one is only a teacher or an encoder, "
            "leave it out of the optimizer and {freeze}: for {second}, "
            "that saves {size}.",
            trained[0]->name, trained[1]->name, freeze->text, saves),
         {},
         saves.bytes});
  }
  if (auto sharding = shardTheModel(shortage, budget)) fixes.push_back(std::move(*sharding));
  return fixes;
}

// Most libraries keep their optimizers in a folder of that name.
bool isInOptimizer(const Stack& stack) {
  return std::ranges::any_of(stack, [](const Frame& frame) {
    return frame.isPython && !frame.isUsers &&
           (containsAny(frame.file, {"/optimizer/", "/optimizers/"}) ||
            frameworkThat(Code::Optimizes, frame.file, frame.function) != nullptr);
  });
}

Fix trainLessOrMove(const Shortage& shortage, const TrainingBudget& budget) {
  const Size whole{std::max(budget.constant() + std::max(budget.stepScratch + budget.activations,
                                                         budget.wholeBatch),
                            shortage.live()) +
                   kHighestFloor};
  return {whole.bytes > shortage.total
              ? tr("Train only part of the model (LoRA), or use a GPU with at least {size}.", whole)
              : tr("Train only part of the model (LoRA), or give the job more GPU memory.")};
}

}  // namespace

// Frameworks whose gradients we cannot see still show where they were.
Answer rules::optimizerStateByStack(const Shortage& shortage) {
  // Some trainers run the whole step as the optimizer's closure.
  const Stack& stack = shortage.failure.stack;
  const Stack inner(stack.begin(), std::ranges::find_if(stack, [](const Frame& frame) {
                      return frame.function == "closure" || frame.function == "backward" ||
                             frame.function == "forward";
                    }));
  const Facts& facts = shortage.facts;
  if (facts.coverage.tensors && poolOwner(facts).hasModules) return No{"the gradients are known"};
  uint64_t bytes = 0;
  for (const Holder& holder : facts.holders)
    bytes += isInOptimizer(holder.stack) ? holder.bytes : 0;
  const bool isInStep = isInOptimizer(inner) || activityOf(facts) == Activity::Optimizing;
  if (!isInStep && (!facts.coverage.tensors || bytes <= shortage.held() / 2))
    return No{"it failed outside the optimizer, which is not known to hold the most"};
  Finding finding = shortage.finding(
      Confidence::Possible, tr("the optimizer's state does not fit, which no batch size changes"),
      {shortage.describe(),
       sentences({bytes != 0 ? tr("The optimizer had taken {size} by then.", Size{bytes})
                             : tr("It failed inside the optimizer."),
                  isInStep ? tr("A batch's activations have been freed by then.") : Text()})});
  finding.fixes = {
      fixFor(Remedy::UseLess, shortage.facts, {.activity = Activity::Optimizing})
          .value_or(Fix{tr(
              "Use a lighter optimizer, train only part of the model, or shard it over GPUs.")})};
  return finding;
}

Answer rules::optimizerState(const Shortage& shortage) {
  const auto& position = shortage.facts.position;
  const TrainingBudget budget = budgetOf(shortage);
  if (!position || budget.gradients == 0) return No{"no training is known"};
  const uint64_t usable = minusOrZero(shortage.limit(), shortage.overhead);
  const bool isInStep = position->phase == Phase::Optimizer;
  const bool isMostly =
      budget.model() + (isInStep ? budget.stepScratch : 0) >= kMostlyState.of(usable);
  const bool neverFits =
      isTooLargeAtAnyBatch(budget, shortage, shortage.limit()) ||
      (isMostly &&
       ((isInStep && budget.activations < kFewActivations.of(usable)) || budget.batchSize == 1));
  // The state is made at the end of the first step, so the second is the first to run beside it.
  const bool tipsSecondStep =
      position->step == 2 && position->phase != Phase::Evaluation &&
      budget.state >= std::max(shortage.shortfall(), kStateThatTips.of(usable));
  if (!neverFits && !tipsSecondStep) return No{"the model's state fits with room to spare"};

  const bool isShown =
      neverFits && isInStep &&
      minusOrZero(shortage.live(),
                  budget.activations + minusOrZero(budget.beside, shortage.overhead)) >
          shortage.total;
  Finding finding = shortage.finding(
      isShown                 ? Confidence::Proven
      : neverFits || isMostly ? Confidence::Likely
                              : Confidence::Possible,
      neverFits
          ? tr("training this model takes {size} before any data, so a smaller batch cannot help",
               Size{budget.model() + budget.stepScratch})
          : tr("the first step fitted, and then the optimizer's state took {size}",
               Size{budget.state}),
      describeModels(shortage.facts, budget));
  finding.evidence.push_back(
      tr("The job can have {room} beside its context. Activations, the only part that batch size "
         "changes, were {activations}.",
         Size{usable}, Size{budget.activations}));
  finding.fixes = lightenTraining(shortage, budget);
  if (!neverFits) addFix(finding, shrinkTheBatch(shortage, budget));
  rankBySaving(finding.fixes);
  addFix(finding, trainLessOrMove(shortage, budget));
  return finding;
}

}  // namespace cuwhy
