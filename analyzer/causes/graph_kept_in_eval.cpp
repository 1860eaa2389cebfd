// Forward passes build autograd graphs, and no backward pass follows.
#include <fmt/core.h>

#include <algorithm>

#include "causes/causes.h"
#include "causes/phrases.h"
#include "causes/training_budget.h"

namespace cuwhy {

std::optional<Verdict> findGraphKeptInEval(const Shortage& shortage) {
  const Facts& facts = shortage.facts;
  if (!facts.forwardCalls) return std::nullopt;
  const ForwardCalls& calls = *facts.forwardCalls;
  const auto model = std::ranges::find(facts.models, calls.module, &Model::address);
  const bool isInEvalMode = model != facts.models.end() && model->isInEvalMode;
  const bool hasOptimizer =
      std::ranges::any_of(facts.models, [](const Model& each) { return each.trainedBytes != 0; });
  // Pretrained models load in evaluation mode, and some are trained in it.
  const bool isElsewhere =
      !calls.hasTrainedHere && (calls.hasTrained || (!hasOptimizer && !facts.models.empty()));
  const bool pileUp =
      calls.count >= (isElsewhere ? 2 : 3) &&
      calls.keptBytes >= std::max(shortage.shortfall(), shortage.memory.jobBytes() / 10);
  const bool isOneGraph =
      isElsewhere && isInEvalMode &&
      calls.liveBytes >= std::max(shortage.shortfall(), shortage.memory.jobBytes() / 4) &&
      shortage.requested < shortage.limit() / 2;
  if (!pileUp && !isOneGraph) return std::nullopt;
  // A recurrent cell, or a loss that is summed over batches, is called like this in training too.
  const bool mayBeTraining = !isElsewhere && !isInEvalMode;
  if (mayBeTraining && !calls.hasTrained &&
      isTooLargeAtAnyBatch(budgetOf(shortage), shortage, shortage.limit()))
    return std::nullopt;

  const std::string place = placeOf(calls.stack, facts);
  Verdict verdict = shortage.verdict("graph-kept-in-eval",
                                     mayBeTraining                           ? Confidence::Possible
                                     : pileUp && isInEvalMode && isElsewhere ? Confidence::Proven
                                                                             : Confidence::Likely,
                                     "the model builds autograd graphs that no backward pass uses");
  verdict.evidence.push_back(fmt::format(
      "{} called the model {} with gradients on and no backward pass, and {} is held for one.",
      place, calls.count == 1 ? "once" : countOf(calls.count, "time"),
      formatSize(calls.liveBytes)));
  if (isInEvalMode)
    verdict.evidence.emplace_back(
        "The model is in evaluation mode, but eval() does not turn gradients off.");
  verdict.fixes.push_back(
      {"Put this inside `with torch.no_grad():` " + describeLine(calls.stack, facts)});
  if (mayBeTraining) {
    verdict.alternatives = {"gpu-too-small"};
    verdict.fixes.push_back(
        {"If this is training, call backward() after each batch, or detach() a recurrent state, so "
         "that the graphs do not pile up."});
  }
  return verdict;
}

}  // namespace cuwhy
