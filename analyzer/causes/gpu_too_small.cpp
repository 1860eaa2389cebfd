// The job's own live memory fills the GPU, and no other cause explains it.
#include "causes/advice.h"
#include "causes/rule.h"
#include "causes/savings.h"
#include "causes/training_budget.h"
#include "frameworks/activity.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

constexpr Share kMostlyParameters{1, 2};  // of the job's memory

bool isMostlyParameters(const Shortage& shortage, const TrainingBudget& budget) {
  return budget.parameters > kMostlyParameters.of(shortage.memory.jobBytes());
}

Fix describeNeededRoom(const Shortage& shortage, bool hasAdvice, const TrainingBudget& budget) {
  const uint64_t least =
      std::max(shortage.live(), shortage.needed() > shortage.total ? 0 : shortage.needed()) +
      shortage.neighbours +
      (shortage.knowsHolders() ? std::max(shortage.withheld, kHighestFloor) : 0);
  Texts advice{least > shortage.total ? tr("Getting past this point takes at least {size}, and the "
                                           "rest of the job may need more.",
                                           Size{least})
                                      : tr("Getting past this point takes a little more than the "
                                           "GPU has, and the rest of the job may need more.")};
  if (!hasAdvice && isMostlyParameters(shortage, budget)) {
    advice.push_back(
        tr("Most of it is parameters, which no batch size changes: load the model in half "
           "precision or quantised, or split it over GPUs."));
  } else if (!hasAdvice && shortage.knowsHolders()) {
    advice.push_back(tr("Shrink the request or the largest holders, or use a larger GPU."));
  }
  return {sentences(advice)};
}

// In a notebook, an earlier cell may have left a model behind.
bool isLoadingAfresh(const Facts& facts) {
  return activityOf(facts) == Activity::Loading && !isInNotebook(stackOfError(facts));
}

}  // namespace

Answer rules::gpuTooSmall(const Shortage& shortage) {
  if (!shortage.knowsShares() || shortage.isUnexplainedByFigures())
    return No{"the figures do not show a full GPU"};
  // Without the holders, only a model that is still loading cannot have leaked or grown.
  const bool isClear = shortage.knowsHolders() || isLoadingAfresh(shortage.facts);
  Finding finding = shortage.finding(
      isClear ? Confidence::Likely : Confidence::Possible,
      tr("the job needs more than its {total}", Size{shortage.total}), {shortage.describe()});
  if (const uint64_t siblings = shortage.memory.siblingProcesses.value_or(0))
    finding.evidence.push_back(
        tr("Of that, {size} is in other processes of this job on the same GPU.", Size{siblings}));
  if (shortage.neighbours != 0)
    finding.evidence.push_back(tr("Another {size} is not the job's.", Size{shortage.neighbours}));
  const TrainingBudget budget = budgetOf(shortage);
  const auto own =
      fixFor(Remedy::UseLess, shortage.facts, {.activity = activityOf(shortage.facts)});
  const bool isEngines = own && shortage.knowsHolders() && onlyInfers(shortage.facts);
  if (!isEngines) finding.fixes = saveActivations(shortage, budget);
  const bool hasBatch = !finding.fixes.empty();
  if (hasBatch) {
    finding.evidence.push_back(sentences(
        {tr("A smaller batch shrinks the {size} of activations.", Size{budget.activations}),
         budget.gradients != 0
             ? tr("The {size} of parameters, gradients and optimizer state stays.",
                  Size{budget.model()})
             : tr("The {size} of parameters stays.", Size{budget.model()}),
         tr("At this batch size, a whole pass is estimated at {size}.",
            Size{budget.constant() + budget.wholeBatch})}));
  }
  if (const auto node = describeNode(shortage.facts)) {
    finding.evidence.push_back(sentences(
        {*node, tr("The pool grows in larger steps, and keeps what earlier runs took.")}));
  }
  if (!shortage.knowsHolders()) {
    addFix(finding, useLessMemory(shortage.facts));
  } else if (isEngines || !shortage.facts.coverage.tensors ||
             (!poolOwner(shortage.facts).hasModules && !isMostlyParameters(shortage, budget))) {
    addFix(finding, own);
  }
  addFix(finding, describeNeededRoom(shortage, hasBatch || isEngines, budget));
  return finding;
}

Answer rules::unmeasuredRefusal(const Facts& facts) {
  if (!wasRefusedMemory(facts) || facts.coverage.run)
    return No{"nothing was refused, or the run is on record"};
  const Failure& failure = *facts.failure;
  const Memory& memory = *facts.memory;
  Finding finding{.confidence = isLoadingAfresh(facts) && memory.tensors ? Confidence::Likely
                                                                         : Confidence::Possible,
                  .summary = tr("out of memory on GPU {device}: {reason}", memory.device,
                                tr("the text does not say what filled it")),
                  .fixes = {useLessMemory(facts)},
                  .showsMemory = true};
  Texts& evidence = finding.evidence;
  if (failure.requested)
    evidence.push_back(tr("The request was for {request}.", Size{*failure.requested}));
  if (failure.tensor)
    evidence.push_back(tr(
        "The tensor is {shape}. If its first dimension is a whole data set, feed that in batches.",
        failure.tensor->text()));
  if (memory.tensors)
    evidence.push_back(tr("The framework's pool held {size}.", Size{*memory.tensors}));
  if (const Bytes limit = facts.error().poolLimit)
    evidence.push_back(
        tr("The pool's limit was {size}. If the GPU has much more, another process or a limit has "
           "the rest.",
           Size{*limit}));
  if (facts.error().is(ErrorKind::RefusedInLibrary)) {
    evidence.push_back(
        tr("It was NCCL that asked, and it cannot use what is idle in a framework's pool."));
    if (const auto fix = fixForPool(Remedy::EmptyCache, facts, {placeOfFailure(facts)}))
      finding.fixes.insert(finding.fixes.begin(), *fix);
  }
  if (memory.total && memory.free)
    evidence.push_back(
        tr("{free} of the GPU's {total} was free.", Size{*memory.free}, Size{*memory.total}));
  if (const auto shortage = findShortage(facts);
      failure.requested && shortage && shortage->isUnexplainedByFigures())
    evidence.push_back(
        tr("The request was refused although more than that was free. On Windows and WSL, a lack "
           "of RAM or of page file does that."));
  return finding;
}

Answer rules::saidNoRoom(const Facts& facts) {
  const bool isAssertion = facts.error().is(ErrorKind::AssertionForRefusal);
  if (facts.failure || !isShortOfUnseenMemory(facts))
    return No{"a call failed, or no words stand in for an out-of-memory message"};
  return Finding{
      Confidence::Possible,
      facts.error().is(ErrorKind::ModelDoesNotFit)
          ? tr("the model does not fit in the GPU memory that was free")
          : tr("the GPU is most likely out of memory"),
      {sentences(
          {citeFailure(facts),
           isAssertion
               ? tr("The framework asks NVML for the figures of its out-of-memory message. Where "
                    "NVML "
                    "has none, as on MIG and Jetson, this assertion takes the message's place.")
               : Text()})},
      {useLessMemory(facts)}};
}

Answer rules::libraryFoundNoMemory(const Facts& facts) {
  if (libraryGaveUp(facts)) {
    return Finding{
        Confidence::Possible,
        tr("a library could not start its work, most often for lack of memory"),
        {citeFailure(facts)},
        {useLessMemory(facts), {tr("Watch nvidia-smi to see whether the GPU is full.")}}};
  }
  if (!bareCublasStatus(facts) || !failedWith(facts, {"_NOT_INITIALIZED", "_ALLOC_FAILED"}))
    return No{"no library gave up in words that often mean a full GPU"};
  return Finding{Confidence::Possible,
                 describeResult(facts.failure->call),
                 {tr("cuBLAS says this when the GPU is too full for its own memory, and also after "
                     "a kernel has faulted, as on an index that is out of range.")},
                 {runWithBlockingLaunches()}};
}

Answer rules::mayBeFull(const Facts& facts) {
  const bool hasItsStatus =
      bareCublasStatus(facts) &&
      !failedWith(facts, {"_INVALID_VALUE", "_NOT_SUPPORTED", "_ARCH_MISMATCH"});
  const bool isFreeUnknown = wasRefusedMemory(facts) && (!facts.memory || !facts.memory->free);
  return suspectIf(hasItsStatus || isFreeUnknown,
                   "the free memory is known, or the status does not fit");
}

}  // namespace cuwhy
