// What an out-of-memory message leaves open. It does not say what filled the GPU, so these rules go
// by the moment, the tool and the size of the request.
#include "causes/advice.h"
#include "causes/rule.h"
#include "frameworks/activity.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

constexpr Share kLargeRequest{1, 4};  // of the GPU
constexpr uint64_t kLargeOnAnyGpu = kGiB;
constexpr Share kSameAsOwn{4, 5};

bool isShortWhile(const Facts& facts, std::initializer_list<Activity> activities) {
  return isShortOfUnseenMemory(facts) && std::ranges::count(activities, activityOf(facts)) != 0;
}

bool isServing(const Facts& facts) {
  return std::ranges::any_of(frameworksInUse(facts), &Framework::isServer);
}

bool isRequestLarge(const Shortage& shortage) {
  const uint64_t least = shortage.memory.total ? kLargeRequest.of(shortage.total) : kLargeOnAnyGpu;
  return !shortage.knowsHolders() && shortage.requested >= least;
}

}  // namespace

Answer rules::gatheredPredictions(const Shortage& shortage) {
  if (!isShortWhile(shortage.facts, {Activity::Gathering}))
    return No{"the holders are known, or no predictions were being joined"};
  Finding finding = shortage.finding(
      Confidence::Likely, tr("an evaluation keeps the predictions of every batch"),
      {shortage.describe(), tr("It failed while it joined them to those of the batches before.")});
  finding.fixes = {useLessMemory(shortage.facts)};
  return finding;
}

Answer rules::mayBeOwnRanks(const Shortage& shortage) {
  const Facts& facts = shortage.facts;
  if (shortage.knowsHolders()) return No{"it is known which processes are the job's"};
  const auto rank = facts.processes[shortage.failure.process].rank;
  const bool isCrowded =
      !shortage.knowsShares() || shortage.neighbours >= kLargeRequest.of(shortage.total);
  const bool isOnFirstGpu = rank > 0 && shortage.failure.call.device == 0;
  // Ranks hold about the same.
  const uint64_t own = shortage.memory.jobBytes();
  const bool hasTwin = std::ranges::any_of(facts.neighbours, [&](const Neighbour& other) {
    return other.bytes > kSameAsOwn.of(own) && kSameAsOwn.of(*other.bytes) < own;
  });
  if (!isCrowded || !(isOnFirstGpu || hasTwin || (rank && shortage.knowsShares())))
    return No{"nothing points at other ranks on this GPU"};
  return Finding{.confidence = hasTwin ? Confidence::Possible : Confidence::Likely,
                 .evidence = {tr("The other processes may be this job's own ranks. Each must "
                                 "choose its GPU before its first CUDA call.")}};
}

// A better layout gets past this request, but a message does not tell what the job asks for next.
Answer rules::mayOutgrowIdlePool(const Shortage& shortage) {
  return suspectIf(!shortage.knowsHolders() && shortage.knowsShares() && shortage.requested != 0 &&
                       shortage.memory.cached >= shortage.requested,
                   "the job is on record, or less is idle than it asked for");
}

Answer rules::mayBeServersShare(const Facts& facts) {
  return suspectIf(
      isShortOfUnseenMemory(facts) && isServing(facts) && activityOf(facts) != Activity::Loading,
      "no server was refused after it had loaded");
}

Answer rules::mayBeKvCache(const Facts& facts) {
  const bool runsLanguageModel =
      isServing(facts) || std::ranges::any_of(frameworksInUse(facts), &Framework::keepsKvCache);
  return suspectIf(
      facts.error().is(ErrorKind::ServerCacheTooSmall) ||
          isShortWhile(facts, {Activity::Generating}) ||
          (runsLanguageModel && isShortWhile(facts, {Activity::Inferring, Activity::WarmingUp})),
      "the holders are known, or no tokens were being generated");
}

Answer rules::mayBeGiant(const Shortage& shortage) {
  if (!isRequestLarge(shortage) || activityOf(shortage.facts) == Activity::Loading)
    return No{"the request is small, or is for weights"};
  if (!isInAttention(shortage.failure.stack)) return Finding{};
  return Finding{.evidence = {tr("One large request in attention grows with the square of the "
                                 "length, or of an image's pixels. Put a bound on that.")}};
}

Answer rules::looksLikeKeptGraphs(const Facts& facts) {
  if (!isShortWhile(facts, {Activity::Evaluating, Activity::Inferring}) ||
      !mayHaveGradientsOn(facts))
    return No{"the holders are known, or this is no evaluation with gradients"};
  return Finding{.confidence = Confidence::Possible,
                 .evidence = {tr("The frames look like an evaluation's. With gradients on, "
                                 "it keeps every activation.")}};
}

Answer rules::looksLikeLargeInput(const Shortage& shortage) {
  const Activity activity = activityOf(shortage.facts);
  const bool hasInputs = activity != Activity::Loading && activity != Activity::Optimizing &&
                         activity != Activity::WarmingUp;
  const bool pointsAtInput =
      isRequestLarge(shortage) || shortage.failure.tensor || !mayBeTraining(activity);
  return suspectIf(!shortage.knowsHolders() && hasInputs && pointsAtInput,
                   "earlier requests are known, or nothing points at an input");
}

Answer rules::mayStarveLibrary(const Facts& facts) {
  const bool isOutsidePool =
      facts.error().is(ErrorKind::RefusedInLibrary) ||
      (std::ranges::count(frameworksInUse(facts), Framework::Pool::Segments, &Framework::pool) !=
           0 &&
       (libraryGaveUp(facts) || (bareCublasStatus(facts) && failedWith(facts, {"_ALLOC_FAILED"}))));
  return suspectIf(!facts.coverage.driver && isOutsidePool,
                   "the pool is known, or no library asked");
}

Answer rules::mayBeHeldByNotebook(const Facts& facts) {
  if (!isShortOfUnseenMemory(facts) || !isInNotebook(stackOfError(facts)))
    return No{"the holders are known, or this is no notebook"};
  return Finding{.confidence = Confidence::Possible,
                 .evidence = {tr("In a notebook, earlier cells and the last error keep their "
                                 "tensors. Restart the notebook's kernel to rule that out.")}};
}

Answer rules::mayBeUnseenLeak(const Facts& facts) {
  const bool hasLoop =
      activityOf(facts) != Activity::WarmingUp && !isServing(facts) &&
      (activityOf(facts) != Activity::Loading || isInNotebook(stackOfError(facts)));
  return suspectIf(isShortOfUnseenMemory(facts) && hasLoop,
                   "the holders are known, or nothing had been repeated");
}

Answer rules::mayBeOptimizerState(const Facts& facts) {
  return suspectIf(isShortOfUnseenMemory(facts) && mayBeTraining(activityOf(facts)),
                   "the holders are known, or the job was not training");
}

Answer rules::mayKeepGraphs(const Facts& facts) {
  return suspectIf(isShortWhile(facts, {Activity::Unknown}) && mayHaveGradientsOn(facts),
                   "the holders are known, or the frames tell what it was doing");
}

Answer rules::mayHaveGrown(const Facts& facts) {
  return suspectIf(isShortWhile(facts, {Activity::Unknown, Activity::Training}),
                   "earlier requests are known, or it had no inputs");
}

}  // namespace cuwhy
