#include "fit/estimate.h"

#include <algorithm>

#include "base/search_text.h"
#include "base/text_lines.h"
#include "causes/rule.h"
#include "dump/ownership.h"
#include "frameworks/frameworks.h"
#include "simulator/variables.h"

namespace cuwhy {
namespace {

// With more than this part of the parameters left without a gradient, part of the model did not
// run.
constexpr Share kMostWithoutGradient{1, 4};
// The first steps bring new shapes in any job.
constexpr uint64_t kWarmUpSteps = 2;

bool isIn(const Stack& stack, std::initializer_list<std::string_view> files) {
  return std::ranges::any_of(
      stack, [&](const Frame& frame) { return SearchText(frame.file).hasAny(files); });
}

Text firstFewNames(const std::vector<std::string>& names) {
  Texts items(names.size());
  std::ranges::transform(names, items.begin(), verbatim);
  return firstFew(items);
}

// What all the job's processes were seen to do.
struct Workload {
  std::set<Phase> phases;
  Texts modelReads;  // the places that read from the GPU
  Texts otherReads;
  std::vector<std::string> withoutGradient;
  size_t trainable = 0;
  bool hasSaved = false;
  bool doShapesVary = false;
  bool awaitsOptimizer = false;
};

// DDP reads only what its ranks have sent each other, and those values are real. The simulator
// gives a mask its count, and generate its length. A grouped product has one size for any groups.
bool isHarmlessRead(const Stack& stack) {
  const auto innermost = std::ranges::find_if(stack, &Frame::isPython);
  const Frame* line = modelFrame(stack);
  return innermost != stack.end() &&
         (innermost->file.ends_with("/torch/nn/parallel/distributed.py") ||
          (innermost->file == sim::kValuesFile && innermost->function == "every_row") ||
          (line != nullptr &&
           (contains(line->function, "grouped_mm") || contains(line->source, "grouped_mm") ||
            contains(line->file, "/transformers/generation/"))));
}

void addReads(const Observer& observer, Symbols& symbols, const Facts& facts, Workload& workload) {
  for (const auto& [id, count] : observer.reads) {
    const Stack stack = symbols.stackOf(observer.definitions, {.pythonStack = id});
    if (isHarmlessRead(stack)) continue;
    const Frame* line = modelFrame(stack);
    const bool isInModel =
        std::ranges::any_of(observer.definitions.pythonStack(id),
                            [](const PythonFrame* frame) { return frame->module != 0; });
    if (isIn(stack, {"/torch/serialization.py", "/safetensors/"})) {
      workload.hasSaved = true;
    } else if (line != nullptr) {
      // transformers looks at its masks to choose a kernel, and that changes no size.
      const bool isMaskCheck = isIn({*line}, {"masking_utils.py", "attn_mask_utils.py"}) ||
                               line->function.starts_with("warn_if");
      addOnce(isInModel && !isMaskCheck ? workload.modelReads : workload.otherReads,
              placeOf({*line}, facts));
    }
  }
}

void addActivity(const Observer& observer, Symbols& symbols, const Facts& facts,
                 Workload& workload) {
  workload.phases.insert(observer.phases.begin(), observer.phases.end());
  addReads(observer, symbols, facts, workload);
  if (observer.step() == 0) return;
  workload.doShapesVary = workload.doShapesVary || observer.newShapeStep > kWarmUpSteps;
  workload.awaitsOptimizer =
      workload.awaitsOptimizer || (observer.hasStatefulOptimizer && observer.awaitsOptimizer());
  if (observer.trainable.size() <= workload.trainable || observer.withGradient.empty()) return;
  workload.trainable = observer.trainable.size();
  workload.withoutGradient.clear();
  std::ranges::set_difference(observer.trainable, observer.withGradient,
                              std::back_inserter(workload.withoutGradient));
}

// Each makes the figure a lower bound.
Texts findReasonsForMore(const Workload& workload, FitEnd end, const Facts& facts) {
  Texts reasons;
  if (!workload.modelReads.empty()) {
    reasons.push_back(tr(
        "The model reads values from the GPU, and got zeros, at {places}. So it may have left out "
        "work that it would do.",
        firstFew(workload.modelReads)));
  }
  if (workload.awaitsOptimizer)
    reasons.push_back(tr("The optimizer never took a step, so its state is not counted."));
  if (end == FitEnd::StillGrowing)
    reasons.push_back(tr("The peak was still rising when the job was stopped."));
  if (end == FitEnd::Interrupted)
    reasons.push_back(tr("The job was interrupted before its peak had settled."));
  if (const auto leak = warnOfLeak(facts)) reasons.push_back(leak->text);
  if (!facts.missingCalls.empty()) {
    reasons.push_back(
        tr("The simulator lacks {functions}, so on a GPU the job may take another path.",
           firstFewNames(facts.missingCalls)));
  }
  for (const Note& note : facts.unseen)
    reasons.push_back(tr("cuwhy {unseen}.", describeUnseen(note)));
  return reasons;
}

// Empty if the job ran to its end, through every phase.
Text describeUnseenPhases(const Workload& workload, const Estimate& estimate, const Facts& facts) {
  Texts unseen;
  if (!workload.phases.contains(Phase::Backward)) unseen.push_back(tr("training"));
  if (!workload.phases.contains(Phase::Evaluation)) unseen.push_back(tr("evaluation"));
  if (!workload.hasSaved) unseen.push_back(tr("saving"));
  if (!unseen.empty() && estimate.measured.hasTensors && poolOwner(facts).hasModules) {
    const Text phases = join(unseen, Separator::Comma);
    return estimate.end == FitEnd::Finished
               ? tr("Never seen: {phases}. If your real run does that, it may need more.", phases)
               : tr("Never seen: {phases}. A later phase may need more; --full runs the job to its "
                    "end.",
                    phases);
  }
  if (estimate.end != FitEnd::Settled) return {};
  return tr(
      "The job was stopped early, and a later phase may need more; --full runs it to its end.");
}

Texts findOtherCaveats(const Workload& workload, const Estimate& estimate, const Facts& facts) {
  Texts caveats;
  if (const Framework* owner = estimate.measured.arenaOwner) {
    const uint64_t bytes = roundUp(estimate.measured.arenaBytes, 2 * kMiB);
    const Fix fix = fixFor(owner, Remedy::RaiseOwnLimit, facts, {.bytes = bytes}).value_or(Fix{});
    Texts parts{tr("This is what the job uses, and not the block that {framework} takes. On a GPU "
                   "of just this size, its pool must be allowed {size}.",
                   owner->name, Size{bytes}),
                fix.text};
    for (const auto& [name, value] : fix.change.environment)
      parts.push_back(tr("Set {variable}.", name + "=" + value));
    caveats.push_back(sentences(parts));
  }
  if (!workload.withoutGradient.empty()) {
    caveats.push_back(
        tr("{count} of {total} parameters got no gradient, and so no optimizer state: {names}.",
           workload.withoutGradient.size(), workload.trainable,
           firstFewNames(workload.withoutGradient)));
  }
  if (const Text phases = describeUnseenPhases(workload, estimate, facts); !phases.empty())
    caveats.push_back(phases);
  if (workload.doShapesVary) {
    caveats.push_back(
        tr("Shapes vary from step to step, so a later batch may be larger. Size the job with your "
           "largest sample first."));
  }
  if (!workload.otherReads.empty()) {
    caveats.push_back(
        tr("These lines read values from the GPU, and got zeros: {places}. That matters only if "
           "they choose a size or a branch.",
           firstFew(workload.otherReads)));
  }
  if (!estimate.measured.isReplayed) {
    caveats.push_back(
        tr("This allocator was not replayed, so the figure is what it reserved with no limit; less "
           "may do."));
  }
  if (estimate.measured.contexts > 1) {
    caveats.push_back(tr("{count} processes used one GPU, and their peaks were added up.",
                         estimate.measured.contexts));
  }
  return caveats;
}

Verdict judgeUnfinished(FitEnd end, const std::deque<Observer>& observers, Symbols& symbols,
                        Facts facts) {
  facts.isSizing = true;
  if (end == FitEnd::Hung) {
    facts.ending = {.state = Ending::State::Failed, .wasStoppedByFit = true};
    const Observer& observer = *std::ranges::max_element(observers, {}, &Observer::readTime);
    facts.stalledRead = {symbols.stackOf(observer.definitions, {.pythonStack = observer.lastRead}),
                         observer.reads.at(observer.lastRead)};
  }
  return judge(facts);
}

}  // namespace

Estimate estimateOf(FitEnd end, const Dump& dump, const std::deque<Observer>& observers,
                    Symbols& symbols, const Facts& facts, const std::optional<Card>& card) {
  Estimate estimate{.end = end, .measured = findNeeds(dump)};
  Workload workload;
  for (const Observer& observer : observers) {
    addActivity(observer, symbols, facts, workload);
    estimate.steps = std::max(estimate.steps, observer.step());
  }
  const Texts reasonsForMore = findReasonsForMore(workload, end, facts);
  estimate.isLowerBound =
      !reasonsForMore.empty() ||
      workload.withoutGradient.size() > kMostWithoutGradient.of(workload.trainable);
  if (end == FitEnd::Hung || end == FitEnd::Failed) {
    estimate.verdict = judgeUnfinished(end, observers, symbols, facts);
    estimate.caveats.push_back(tr("No figure ({cause}): {summary}.", idOf(estimate.verdict->cause),
                                  estimate.verdict->summary));
  } else {
    estimate.range = rangeOf(estimate.measured, card);
  }
  for (const Texts& caveats :
       {reasonsForMore, findOtherCaveats(workload, estimate, facts), facts.gaps})
    estimate.caveats.insert(estimate.caveats.end(), caveats.begin(), caveats.end());
  return estimate;
}

}  // namespace cuwhy
