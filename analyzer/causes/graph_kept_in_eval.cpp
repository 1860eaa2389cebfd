// Forward passes build autograd graphs, and no backward pass follows.
#include "causes/rule.h"
#include "causes/training_budget.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

// Of the job's memory.
constexpr Share kKeptGraphsThatMatter{1, 10};
constexpr Share kOneGraphThatMatters{1, 4};
constexpr Share kKeptGraphsThatProve{1, 2};
constexpr Share kFewNeighbours{1, 4};  // of the GPU

// Whether the graphs are most of the memory, and nothing else would explain the shortage.
bool isOnlyCause(const ForwardCalls& calls, const Shortage& shortage) {
  const Facts& facts = shortage.facts;
  const uint64_t much = kKeptGraphsThatMatter.of(shortage.memory.jobBytes());
  return calls.liveBytes >= kKeptGraphsThatProve.of(shortage.memory.jobBytes()) &&
         shortage.neighbours < kFewNeighbours.of(shortage.total) && !facts.kvCache &&
         (!facts.leak || facts.leak->bytes < much) &&
         (!facts.grownInput || facts.grownInput->excessBytes < much);
}

// Around a line that also trains, no_grad would stop the training.
std::optional<Fix> turnOffGradients(const ForwardCalls& calls, bool mayBeTraining,
                                    const Facts& facts) {
  if (calls.withoutTraining.empty() || calls.hasTrainedHere)
    return fixFor(&poolOwner(facts), Remedy::TurnOffGradientsInEvaluation, facts);
  auto fix = fixFor(&poolOwner(facts), Remedy::TurnOffGradients, facts,
                    {describeLine(calls.withoutTraining, facts)});
  if (fix && mayBeTraining)
    fix->text = sentences({tr("Check that no backward pass is meant to follow."), fix->text});
  return fix;
}

}  // namespace

Answer rules::graphKeptInEval(const Shortage& shortage) {
  const Facts& facts = shortage.facts;
  if (!facts.forwardCalls)
    return No{"no forward pass has built a graph since the last backward pass"};
  const ForwardCalls& calls = *facts.forwardCalls;
  const auto model = std::ranges::find(facts.models, calls.module, &Model::address);
  const bool isInEvalMode = model != facts.models.end() && model->isInEvalMode;
  const bool hasOptimizer =
      std::ranges::any_of(facts.models, [](const Model& each) { return each.trainedBytes != 0; });
  // Pretrained models load in evaluation mode, and some are trained in it.
  const bool isOutsideTraining =
      !calls.hasTrainedHere && (calls.hasTrained || (!hasOptimizer && !facts.models.empty()));
  const auto matters = [&](uint64_t bytes, Share share) {
    return bytes >= std::max(shortage.shortfall(), share.of(shortage.memory.jobBytes()));
  };
  const bool pileUp =
      calls.count >= (isOutsideTraining ? 2 : 3) && matters(calls.keptBytes, kKeptGraphsThatMatter);
  const bool isOneGraph = isOutsideTraining && isInEvalMode &&
                          matters(calls.liveBytes, kOneGraphThatMatters) &&
                          shortage.requested < shortage.limit() / 2;
  if (!pileUp && !isOneGraph) return No{"the graphs are few or small"};
  // A recurrent cell, or a loss that is summed over batches, is called like this in training too.
  const bool mayBeTraining = !isOutsideTraining && !isInEvalMode;
  if (mayBeTraining && !calls.hasTrained &&
      isTooLargeAtAnyBatch(budgetOf(shortage), shortage, shortage.limit()))
    return No{"the model's state does not fit anyway"};

  Finding finding =
      shortage.finding(mayBeTraining ? Confidence::Possible
                       : pileUp && isInEvalMode && isOutsideTraining && isOnlyCause(calls, shortage)
                           ? Confidence::Proven
                           : Confidence::Likely,
                       tr("the model builds autograd graphs that no backward pass uses"),
                       {trn(calls.count,
                            "{place} called the model once with gradients on and no backward pass, "
                            "and {size} is held for one.",
                            "{place} called the model {n} times with gradients on and no backward "
                            "pass, and {size} is held for one.",
                            placeOf(calls.stack, facts), Size{calls.liveBytes})});
  if (isInEvalMode)
    finding.evidence.push_back(
        tr("The model is in evaluation mode, but eval() does not turn gradients off."));
  addFix(finding, turnOffGradients(calls, mayBeTraining, facts));
  if (mayBeTraining) {
    finding.fixes.push_back(
        {tr("If this is training, call backward() after each batch, or detach() a recurrent state, "
            "so that the graphs do not pile up.")});
  }
  return finding;
}

}  // namespace cuwhy
