// The framework's pool has enough idle memory, but not in one piece.
#include "causes/advice.h"
#include "causes/rule.h"
#include "causes/training_budget.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

// A pool always has some idle memory. These shares of the room are more than that.
constexpr Share kIdleIfItFittedBefore{1, 50};
constexpr Share kIdleThatMatters{1, 10};
constexpr Share kIdleIfMoreIsToCome{1, 3};
constexpr Share kIdleWorthATry{1, 20};   // of the GPU
constexpr Share kPinWorthNaming{1, 10};  // of what is idle
constexpr Share kIdleWellAboveRequest{3, 2};
constexpr Share kFitsWithRoom{9, 10};  // of the room

Share leastIdleShare(const Shortage& shortage, const TrainingBudget& budget) {
  const Facts& facts = shortage.facts;
  // Initializers leave a few gaps in an arena, and the rest of the model is still to come.
  if (shortage.failure.buildsModel && poolOwner(facts).pool == Framework::Pool::Arena)
    return kIdleIfMoreIsToCome;
  if (facts.processes[shortage.failure.process].peakTensors >=
      shortage.memory.tensors.value_or(0) + shortage.requested)
    return kIdleIfItFittedBefore;
  // A job that has not got through its first step may be about to need the idle memory too.
  const bool isFirstPass = facts.position && !facts.position->isPastCounting &&
                           facts.position->step.value_or(1) <= 1 && budget.wholeBatch != 0;
  return isFirstPass && budget.constant() + budget.wholeBatch > shortage.limit()
             ? kIdleIfMoreIsToCome
             : kIdleThatMatters;
}

// A joined tensor or a cache asks for more each time, so a better layout would only fail later.
bool isRequestGrowing(const Facts& facts) {
  return (facts.leak && facts.leak->isJoinRefused) ||
         (facts.kvCache && facts.failure->tensor == facts.kvCache->shape);
}

// What the pool itself counts as in use, beyond the tensors that were recorded.
uint64_t usedBesideTensors(const Shortage& shortage) {
  return minusOrZero(shortage.failure.poolFigure("in_use").value_or(0),
                     shortage.memory.tensors.value_or(0));
}

// A compiler tries its kernels on several arrays in the pool, and none of them is recorded. A block
// is less than twice its tensor, so more than that is also something that was not recorded.
bool isIdleKnown(const Shortage& shortage) {
  return shortage.knowsShares() && !shortage.isUnexplainedByFigures() &&
         shortage.failure.label != format::kAutotuning &&
         usedBesideTensors(shortage) <= shortage.memory.tensors.value_or(0) + kMiB;
}

// The driver may keep back some of what it reports free.
bool passesIfExpandable(const Shortage& shortage) {
  const Bytes spare = shortage.facts.pool.spareIfExpandable;
  return spare &&
         (shortage.isCap || *spare >= std::min(shortage.memory.free.value_or(0), kHighestFloor));
}

// Without a replay, the figures must leave no doubt.
bool isClearFromFigures(const Shortage& shortage, bool canGrow) {
  return (canGrow || shortage.memory.cached >= kIdleWellAboveRequest.of(shortage.requested)) &&
         shortage.live() <= kFitsWithRoom.of(shortage.limit());
}

Text describePin(const Pin& pin, const Facts& facts) {
  const Text source =
      join({placeOf(pin.stack, facts), verbatim(pin.shape ? " (" + pin.shape->text() + ")" : "")},
           Separator::None);
  return trn(pin.segments, "{size} of tensors from {place} pin {n} segment with {idle} idle.",
             "{size} of tensors from {place} pin {n} segments with {idle} idle.",
             Size{pin.tensorBytes}, source, Size{pin.idleBytes});
}

}  // namespace

Answer rules::fragmentation(const Shortage& shortage) {
  const Facts& facts = shortage.facts;
  const uint64_t idle = shortage.memory.cached.value_or(0);
  if (idle == 0 || !isIdleKnown(shortage)) return No{"no idle pool is known to be in the way"};
  if (shortage.live() > shortage.limit()) return No{"the live memory and the request do not fit"};
  const TrainingBudget budget = budgetOf(shortage);
  if (idle < leastIdleShare(shortage, budget).of(shortage.limit())) return No{"little is idle"};
  if (isTooLargeAtAnyBatch(budget, shortage, shortage.limit()))
    return No{"the model's state does not fit anyway"};
  if (budget.bounds &&
      budget.constant() + budget.bounds->least > shortage.limit() + budget.gradientsToCome)
    return No{"the rest of the pass does not fit anyway"};
  if (isRequestGrowing(facts)) return No{"the request grows each time"};
  const Framework& owner = poolOwner(facts);
  const bool isReplayed = shortage.knowsHolders() && owner.pool == Framework::Pool::Segments;
  if (isReplayed && !passesIfExpandable(shortage))
    return No{"a replay with expandable segments does not clearly get past the request"};
  // Such a pool could also use what is free, but for the tensors that pin its segments. Within a
  // model's pass their order is not the user's to change.
  const bool canGrow =
      owner.pool == Framework::Pool::Growing && !facts.pool.pins.empty() && budget.wholeBatch == 0;
  if (!isReplayed && !canGrow && idle < shortage.requested + shortage.beside)
    return No{"all the idle memory together is less than the request"};

  const bool isClear = isReplayed || isClearFromFigures(shortage, canGrow);
  Finding finding = shortage.finding(
      isClear ? Confidence::Likely : Confidence::Possible,
      idle < shortage.requested
          ? tr("{idle} is idle in {framework}'s pool, and without that memory there is no room for "
               "{request}",
               Size{idle}, owner.name, Size{shortage.requested})
          : tr("{idle} is idle in {framework}'s pool, but no piece of it holds {request}",
               Size{idle}, owner.name, Size{shortage.requested}),
      {sentences({tr("Live tensors and the request come to {size}, which fits.",
                     Size{shortage.memory.tensors.value_or(0) + shortage.requested}),
                  facts.pool.largestGap != 0
                      ? tr("The largest idle piece is {size}.", Size{facts.pool.largestGap})
                      : Text()})});
  if (const uint64_t rest = usedBesideTensors(shortage); rest >= kMiB) {
    finding.evidence.push_back(
        tr("{framework} counts {size} of the idle memory as in use: it gives an array a whole free "
           "piece of up to twice its size.",
           owner.name, Size{rest}));
  }
  for (const Pin& pin : facts.pool.pins) {
    if (pin.idleBytes >= kPinWorthNaming.of(idle))
      finding.evidence.push_back(describePin(pin, facts));
  }
  if (isReplayed) {
    finding.evidence.push_back(
        tr("Replayed with expandable segments, the job gets past this point with {size} to spare.",
           Size{*facts.pool.spareIfExpandable}));
  }
  addFix(finding, fixFor(&owner, Remedy::Defragment, facts));
  if (!isClear) addFix(finding, useLessMemory(facts));
  return finding;
}

Answer rules::mayBeFragmentation(const Shortage& shortage) {
  if (!isIdleKnown(shortage) || shortage.memory.cached <= kIdleWorthATry.of(shortage.total) ||
      shortage.live() > shortage.limit())
    return No{"little is idle, or it would not be enough"};
  if (shortage.knowsHolders() && !shortage.facts.pool.spareIfExpandable)
    return No{"a replay with expandable segments does not get past the request"};
  return Finding{
      .evidence = {sentences({tr("This request would fit if the job could use the {idle} that is "
                                 "idle in {framework}'s pool.",
                                 Size{*shortage.memory.cached}, poolOwner(shortage.facts).name),
                              fixOr({}, Remedy::TryDefragmenting, shortage.facts).text})}};
}

}  // namespace cuwhy
