// The low point of live memory rises time after time, from the same lines.
#include <algorithm>
#include <set>

#include "causes/advice.h"
#include "causes/rule.h"
#include "dump/frame_text.h"
#include "dump/ownership.h"
#include "frameworks/frameworks.h"
#include "replay/keepers.h"

namespace cuwhy {
namespace {

constexpr Share kLargeLeak{1, 5};         // of the job's memory
constexpr Share kBesideNeighbours{1, 4};  // of theirs
constexpr Share kSmallLeak{1, 100};       // of the room
// A leak is proven after this many steps, if it has that much of the job's memory and the
// neighbours have less than that much of the GPU.
constexpr uint64_t kStepsThatProve = 5;
constexpr Share kLeakThatProves{1, 4};
constexpr Share kKeptThatMatters{1, 3};     // of a line's leak, for its keeper to be named
constexpr Share kLineWorthNaming{1, 1000};  // of the leak
constexpr uint64_t kManyBlocks = 16;
// A warning is for a leak of at least this much each time, that ends the job within so many times.
constexpr uint64_t kLeastGrowth = 4 * kKiB;
constexpr uint64_t kLongestJob = 1'000'000;
constexpr uint64_t kRoundsThatShow = 20;  // of a loop that does not train

Text unitOf(const Leak& leak) {
  return leak.loop == Loop::Step   ? tr("step")
         : leak.loop == Loop::Call ? tr("batch")
                                   : tr("iteration");
}

// Where a framework's own threads allocate, its name for the operator says more than their frames.
Text sourceOf(const LeakingLine& line, const Facts& facts) {
  if (std::ranges::none_of(line.stack, &Frame::isPython)) {
    const auto holder = std::ranges::find(facts.holders, line.stack, &Holder::stack);
    if (holder != facts.holders.end() && !holder->name.empty()) return verbatim(holder->name);
  }
  return placeOf(line.stack, facts);
}

Text describeGrowth(const LeakingLine& line, const Leak& leak, const Facts& facts) {
  const Text what = line.isRegrown      ? tr("one tensor that is joined up")
                    : !line.shape       ? trn(line.count, "{n} block", "{n} blocks")
                    : !line.hasOneShape ? tr("tensors of several shapes")
                    : line.shape->fills(line.bytes, line.count)
                        ? tr("{count} x {shape}", line.count, line.shape->text())
                        : trn(line.count, "{n} tensor", "{n} tensors");
  return tr("{size} from {place} is still alive ({what}), and it gains {growth} each {unit}.",
            Size{line.bytes}, sourceOf(line, facts), what, Size{line.bytesEachTime}, unitOf(leak));
}

bool areSameFrame(const Frame* a, const Frame* b) {
  return a == b || (a != nullptr && b != nullptr && *a == *b);
}

KeptBytes allKeptBy(const Keeper& keeper, const Facts& facts) {
  KeptBytes sum{keeper};
  const Keeper pattern = keeper.pattern();
  for (const Holder& holder : facts.holders) {
    for (const KeptBytes& kept : holder.keptBytes)
      sum.bytes += kept.keeper.pattern() == pattern ? kept.bytes : 0;
  }
  return sum;
}

// The running pass may have more from the leak's line than the leak has. So of the references that
// keep much from it, this takes the one with the oldest tensor.
std::optional<KeptBytes> keeperOf(const Leak& leak, const Facts& facts) {
  const LeakingLine& line = leak.lines.front();
  KeeperSums keepers;
  uint64_t bytes = 0;
  for (const Holder& holder : facts.holders) {
    if (areSameFrame(leadingFrame(holder.stack), leadingFrame(line.stack)) &&
        areSameFrame(modelFrame(holder.stack), modelFrame(line.stack))) {
      bytes += holder.bytes;
      keepers.add(holder.keptBytes);
    }
  }
  std::vector<KeptBytes> candidates = keepers.all();
  std::erase_if(candidates, [&](const KeptBytes& kept) {
    return kept.bytes < kKeptThatMatters.of(std::min(bytes, line.bytes));
  });
  if (candidates.empty()) return std::nullopt;
  const KeptBytes oldest =
      allKeptBy(std::ranges::min_element(candidates, {}, &KeptBytes::firstTime)->keeper, facts);
  return oldest.bytes >= kKeptThatMatters.of(line.bytes) ? std::optional(oldest) : std::nullopt;
}

Text describeKeeper(const KeptBytes& kept, const Facts& facts) {
  std::set<std::string> optimizers;
  for (const Holder& holder : facts.holders) {
    if (!holder.owner.empty() && holder.keeper && holder.keeper->pattern() == kept.keeper.pattern())
      optimizers.insert(holder.owner);
  }
  if (kept.keeper.kind != Keeper::Kind::Optimizer || optimizers.empty())
    return tr("{size} is kept by {keeper}.", Size{kept.bytes}, kept.keeper.quoted().text());
  return trn(optimizers.size(),
             "{size} is kept by {keeper}: {n} optimizer, with its state and its parameters.",
             "{size} is kept by {keeper}: {n} optimizers, with their state and their parameters.",
             Size{kept.bytes}, kept.keeper.quoted().text());
}

Text releaseKeeper(const Keeper& keeper, const Facts& facts) {
  const Text variable = keeper.quoted().variable();
  switch (keeper.kind) {
    case Keeper::Kind::Tensor:
      return (facts.coverage.tensors
                  ? fixFor(&poolOwner(facts), Remedy::EmptyContainer, facts, {variable})
                  : fixFor(Remedy::EmptyContainer, facts, {variable}))
          .value_or(Fix{
              tr("Do not keep GPU arrays in {variable}, or empty it after each use.", variable)})
          .text;
    case Keeper::Kind::Graph:
      return tr(
          "Call .item() or .detach() on what goes into {variable}. A tensor that needs "
          "gradients keeps the graph of every pass that went into it.",
          variable);
    case Keeper::Kind::Model:
      return tr(
          "Do not keep finished models in {variable}: save them to disk, or move them to "
          "the host with .cpu().",
          variable);
    case Keeper::Kind::Optimizer:
      return tr(
          "Do not keep finished optimizers in {variable}: keep only their results, or save "
          "their state_dict() to disk.",
          variable);
    default:
      return tr("Do not keep exceptions in {variable}: a traceback keeps its frames' tensors.",
                variable);
  }
}

Text stopLeak(const Leak& leak, const Facts& facts) {
  const LeakingLine& line = leak.lines.front();
  const Text place = sourceOf(line, facts);
  if (const auto fix = fixFor(frameworkThat(Code::GathersPredictions, line.stack), Remedy::UseLess,
                              facts, {.activity = Activity::Gathering}))
    return fix->text;
  if (const auto fix = fixFor(&poolOwner(facts), Remedy::DropModels, facts); fix && leak.isOfModels)
    return fix->text;
  if (const auto fix = fixFor(Remedy::MakeOnce, facts)) return fix->text;
  if (const auto kept = keeperOf(leak, facts)) return releaseKeeper(kept->keeper, facts);
  const auto fix =
      fixFor(facts.coverage.tensors && line.shape ? &poolOwner(facts) : nullptr,
             leak.isInEvaluation ? Remedy::MovePredictions : Remedy::KeepNumbers, facts, {place});
  return fix ? fix->text
             : tr("Free what {place} allocates before it runs again, or allocate it once outside "
                  "the loop.",
                  place);
}

Answer leakOfAtLeast(uint64_t leastBytes, const Shortage& shortage) {
  const Facts& facts = shortage.facts;
  if (!facts.leak) return No{"no line's memory keeps rising"};
  const Leak& leak = *facts.leak;
  // A joined tensor is needed twice while it is copied.
  const bool isJoining = std::ranges::any_of(leak.lines, &LeakingLine::isRegrown);
  // Such a loop may only have made a model's weights. One that calls a model gathers its results.
  if (leak.hasEnded && leak.loop != Loop::Call && !isJoining && !leak.isJoinRefused)
    return No{"the loop that made them has ended"};
  const uint64_t bytes = leak.bytes + (leak.isJoinRefused ? shortage.requested : 0);
  if (bytes < leastBytes || bytes * (isJoining ? 2 : 1) < shortage.shortfall())
    return No{"the leak is too small to be the cause"};
  const bool isSure = leak.loop == Loop::Step && leak.times >= kStepsThatProve &&
                      leak.bytes >= kLeakThatProves.of(shortage.memory.jobBytes()) &&
                      shortage.neighbours < kLeakThatProves.of(shortage.total);
  Finding finding = shortage.finding(isSure ? Confidence::Proven : Confidence::Likely,
                                     tr("{growth} is kept from every {unit}, {size} by now",
                                        Size{leak.bytesEachTime}, unitOf(leak), Size{leak.bytes}));
  for (size_t i = 0; i < std::min<size_t>(leak.lines.size(), 3); ++i) {
    if (i == 0 || leak.lines[i].bytes >= kLineWorthNaming.of(leak.bytes))
      finding.evidence.push_back(describeGrowth(leak.lines[i], leak, facts));
  }
  if (const auto kept = keeperOf(leak, facts))
    finding.evidence.push_back(describeKeeper(*kept, facts));
  const Text stop = stopLeak(leak, facts);
  if (leak.mayBeWeights) {
    finding.confidence = Confidence::Possible;
    finding.evidence.push_back(
        tr("The loop draws random numbers of that shape, so it may be making a model's weights."));
    finding.fixes = {{tr("If these are weights, the model does not fit: make them in half "
                         "precision, or use a larger GPU.")},
                     {stop}};
  } else {
    finding.fixes = {{sentences({stop, tr("A larger GPU would only fail later.")})}};
  }
  return finding;
}

}  // namespace

Answer rules::largeLeak(const Shortage& shortage) {
  const Facts& facts = shortage.facts;
  if (facts.leak && facts.leak->hasEnded && facts.pool.spareIfExpandable)
    return No{"its loop has ended, and the request would fit beside what it kept"};
  return leakOfAtLeast(std::max(kLargeLeak.of(shortage.memory.jobBytes()),
                                kBesideNeighbours.of(shortage.neighbours)),
                       shortage);
}

Answer rules::smallLeak(const Shortage& shortage) {
  return leakOfAtLeast(kSmallLeak.of(shortage.limit()), shortage);
}

Answer rules::mayBeOneLinesLeak(const Shortage& shortage) {
  const auto& holders = shortage.facts.holders;
  if (holders.empty() || holders[0].category != Category::Other || holders[0].count < kManyBlocks ||
      holders[0].bytes <= shortage.held() / 2)
    return No{"no one line holds most of the memory in many blocks"};
  Finding finding{.confidence = Confidence::Likely,
                  .evidence = {tr("Most of it comes from one line; check that all of that is meant "
                                  "to stay.")}};
  if (const auto& keeper = holders[0].keeper)
    finding.evidence.push_back(describeKeeper(allKeptBy(*keeper, shortage.facts), shortage.facts));
  return finding;
}

Answer rules::mayBeLeak(const Facts& facts) {
  const bool isPoolClosed = !facts.failure && facts.error().is(ErrorKind::OwnLimit);
  return suspectIf(gainedMuchUnseen(facts) || isPoolClosed, "the growth of every line is known");
}

std::optional<Warning> warnOfLeak(const Facts& facts) {
  if (!facts.leak || !facts.leakLimit || facts.leak->bytesEachTime < kLeastGrowth ||
      facts.leak->loop == Loop::Launch || facts.leak->mayBeWeights)
    return std::nullopt;
  const Leak& leak = *facts.leak;
  if (leak.loop == Loop::Round && leak.times < kRoundsThatShow &&
      leak.bytes < kSmallLeak.of(*facts.leakLimit))
    return std::nullopt;
  const uint64_t limitAt =
      leak.times + minusOrZero(*facts.leakLimit, leak.peakBytes) / leak.bytesEachTime + 1;
  if (limitAt > kLongestJob) return std::nullopt;
  return Warning{"leak",
                 sentences({tr("A leak: {growth}", describeGrowth(leak.lines.front(), leak, facts)),
                            tr("At this rate the job runs out of memory at about {unit} {number}.",
                               unitOf(leak), limitAt),
                            stopLeak(leak, facts)})};
}

std::optional<Warning> warnOfRunningLeak(const Facts& facts) {
  constexpr uint64_t kStepsThatShow = 10;
  constexpr Share kKeptThatShows{1, 5};  // of the room, by a loop that does not train
  if (!facts.leak || !facts.leakLimit) return std::nullopt;
  const Leak& leak = *facts.leak;
  const bool isSure =
      leak.loop == Loop::Step
          ? leak.times >= kStepsThatShow
          : leak.times >= kRoundsThatShow && leak.bytes >= kKeptThatShows.of(*facts.leakLimit);
  return isSure ? warnOfLeak(facts) : std::nullopt;
}

}  // namespace cuwhy
