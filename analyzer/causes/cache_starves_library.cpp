// A library or a launch is refused while the framework's cache lies idle. A framework empties its
// cache when it is refused a tensor, but does not hear of any other refusal.
#include "causes/rule.h"
#include "causes/training_budget.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

// Either of these is ample for a library's handle, kernels or buffers.
constexpr Share kAmpleCacheShare{1, 10};  // of the room
constexpr uint64_t kAmpleCache = 512 * kMiB;
constexpr uint64_t kCacheWorthEmptying = 64 * kMiB;

// The idle memory that would have made room for the call; 0 if there is none.
uint64_t idleInTheWay(const Shortage& shortage) {
  // An error that gives the pool's figures is the pool's own.
  const bool isOfPool =
      shortage.failure.isTensorRefusal || (!shortage.failure.record && shortage.facts.error().live);
  const bool wouldFit = shortage.live() <= shortage.limit();
  return shortage.knowsHolders() && !isOfPool && wouldFit ? shortage.memory.cached.value_or(0) : 0;
}

// A segment with a tensor in it cannot be given back.
uint64_t pinnedIdleBytes(const PoolLayout& pool) {
  uint64_t bytes = 0;
  for (const Segment& segment : pool.segments)
    bytes += segment.used != 0 ? minusOrZero(segment.bytes, segment.used) : 0;
  return bytes;
}

}  // namespace

Answer rules::cacheStarvesLibrary(const Shortage& shortage) {
  const Facts& facts = shortage.facts;
  const uint64_t idle = idleInTheWay(shortage);
  const uint64_t ample = std::min(kAmpleCacheShare.of(shortage.limit()), kAmpleCache);
  if (idle == 0 || idle < ample) return No{"a tensor was refused, or too little is idle"};
  if (isTooLargeAtAnyBatch(budgetOf(shortage), shortage, shortage.limit()))
    return No{"the model's state does not fit anyway"};

  const Framework& owner = poolOwner(facts);
  const std::string& call = shortage.failure.call.name;
  Finding finding = shortage.finding(
      Confidence::Likely,
      tr("{idle} is idle in {framework}'s pool, and {call} needs memory outside it", Size{idle},
         owner.name, call.empty() ? tr("a call") : verbatim(call)),
      {shortage.describe()});
  addFix(finding, fixFor(&owner, Remedy::EmptyCache, facts, {placeOfFailure(facts)}));
  const uint64_t pinned = std::min(pinnedIdleBytes(facts.pool), idle);
  if (idle - pinned < ample / 2 || shortage.live() + pinned > shortage.limit()) {
    finding.evidence.push_back(
        tr("{size} of the idle memory shares segments with live tensors, so emptying the cache is "
           "not enough by itself.",
           Size{pinned}));
    addFix(finding, fixFor(&owner, Remedy::Defragment, facts));
  }
  return finding;
}

Answer rules::mayNeedIdleCache(const Shortage& shortage) {
  const uint64_t idle = minusOrZero(idleInTheWay(shortage), pinnedIdleBytes(shortage.facts.pool));
  if (idle < kCacheWorthEmptying) return No{"a tensor was refused, or next to nothing is idle"};
  const Framework& owner = poolOwner(shortage.facts);
  const auto fix =
      fixFor(&owner, Remedy::EmptyCache, shortage.facts, {placeOfFailure(shortage.facts)});
  if (!fix) return No{"the pool cannot be emptied"};
  return Finding{.evidence = {sentences({tr("This call cannot use the {idle} that is idle in "
                                            "{framework}'s pool, which may be enough.",
                                            Size{idle}, owner.name),
                                         fix->text})}};
}

}  // namespace cuwhy
