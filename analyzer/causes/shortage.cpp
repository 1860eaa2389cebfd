#include "causes/shortage.h"

#include <algorithm>

#include "causes/phrases.h"
#include "causes/queries.h"
#include "common/size.h"
#include "facts/statuses.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

// The most that contexts, loaded kernels and the driver's own reserve could plausibly take. Memory
// that is unaccounted for beyond this is another process's.
uint64_t plausibleOverhead(const Memory& memory) {
  const uint64_t each = std::min(std::max(kGiB, *memory.total / 25), *memory.total * 3 / 10);
  return each * memory.processCount + memory.rounding;
}

void shareOutTheRest(Shortage& shortage) {
  const Memory& memory = shortage.memory;
  const uint64_t context = memory.context.value_or(0);
  const uint64_t unexplained = memory.free ? memory.unexplained.value_or(0) : 0;
  if (memory.otherProcesses) {
    shortage.neighbours = *memory.otherProcesses;
    shortage.overhead = context + unexplained;
  } else {
    shortage.overhead =
        context + std::min(unexplained, minusOrZero(plausibleOverhead(memory), context));
    shortage.neighbours = context + unexplained - shortage.overhead;
  }
}

// An arena is not given back, so a higher limit helps only if there is much left to give it.
bool fitsLargerArena(const Shortage& shortage) {
  const Memory& memory = shortage.memory;
  const uint64_t arena = memory.tensors.value_or(0) + memory.cached.value_or(0);
  const uint64_t wanted = memory.tensors.value_or(0) + shortage.requested + shortage.beside;
  const uint64_t largest = shortage.largestArena();
  const uint64_t limit = std::max(arena, shortage.failure.poolFigure("limit").value_or(0));
  const uint64_t whole = enforcedCap(shortage.facts).value_or(shortage.total);
  return wanted > arena && wanted <= largest && minusOrZero(largest, limit) >= whole / 16;
}

// A framework that sizes its arena by the GPU that it sees takes a share of the cap, or all but a
// fixed part. Where that is not free, it tries again with nine tenths.
uint64_t leastCapForArena(const Shortage& shortage) {
  const Memory& memory = shortage.memory;
  const uint64_t arena = memory.tensors.value_or(0) + memory.cached.value_or(0);
  const uint64_t limit = std::max(shortage.failure.poolFigure("limit").value_or(arena), kMiB);
  const uint64_t request = shortage.requested + shortage.beside + 2 * kMiB;
  const uint64_t live = memory.tensors.value_or(0) + request;
  // If that would have fitted, the gaps are in the way, and may stay so.
  const uint64_t wanted = live > arena + 2 * kMiB ? live : arena + request;
  const auto byShare = static_cast<uint64_t>(std::min(
      static_cast<double>(*memory.cap) * static_cast<double>(wanted) / static_cast<double>(limit),
      0x1p62));
  return std::max(poolOwner(shortage.facts).defaultShares.empty()
                      ? *memory.cap + minusOrZero(wanted, limit)
                      : byShare,
                  shortage.held() - arena + wanted / 9 * 10);
}

// A message may lack any figure, and nothing is assumed in its place.
Shortage shortageByMessage(const Facts& facts) {
  const Memory& memory = *facts.memory;
  Shortage shortage{facts, *facts.failure, memory, memory.total.value_or(UINT64_MAX / 4)};
  shortage.requested = shortage.asked =
      std::min(facts.failure->requested.value_or(0), UINT64_MAX / 4);
  shortage.isFrameworks = facts.failure->call.api == format::Api::Framework && memory.total &&
                          memory.free >= shortage.requested;
  if (shortage.knowsShares() || memory.otherProcesses) shareOutTheRest(shortage);
  return shortage;
}

}  // namespace

uint64_t Shortage::limit() const {
  if (isFrameworks) return held();
  return isCap ? minusOrZero(*memory.cap, groupBytes()) : minusOrZero(total, neighbours + withheld);
}

uint64_t Shortage::safeLimit() const {
  if (isCap || isFrameworks || !knowsHolders()) return limit();
  // Where next to nothing is free, half of it is a better guess than none.
  const uint64_t floor = std::min(kHighestFloor, memory.free.value_or(total / 16) / 2);
  return minusOrZero(limit(), minusOrZero(floor, withheld));
}

uint64_t Shortage::largestArena() const {
  const uint64_t whole = enforcedCap(facts).value_or(total);
  const uint64_t outside = held() - memory.tensors.value_or(0) - memory.cached.value_or(0);
  return std::min({whole / 20 * 19, minusOrZero(whole, outside + kHighestFloor),
                   minusOrZero(total, outside + neighbours + kHighestFloor)});
}

uint64_t Shortage::leastCap() const {
  return roundUp(failure.capRefusal ? groupBytes() + failure.capRefusal->jobBytes + asked
                                    : leastCapForArena(*this),
                 kMiB);
}

bool Shortage::isUnexplainedByFigures() const {
  constexpr uint64_t kAmpleFree = 64 * kMiB;
  return !knowsHolders() && memory.free > requested + kAmpleFree;
}

Finding Shortage::finding(Confidence confidence, const Text& reason, Texts evidence) const {
  return {.confidence = confidence,
          .summary = tr("out of memory on GPU {device}: {reason}", memory.device, reason),
          .evidence = std::move(evidence),
          .showsMemory = true};
}

Text Shortage::describe() const {
  const Size request{requested};
  const Size own{memory.jobBytes()};
  const Size free{memory.free.value_or(0)};
  if (!knowsShares()) {
    return failure.requested ? tr("The request was for {request}.", request)
                             : tr("The text does not give the request's size.");
  }
  if (failure.capRefusal || isCap) {
    return tr(
        "With its context, the job held {held} of the {cap} cap, and asked for {request} more.",
        Size{failure.capRefusal ? failure.capRefusal->jobBytes : held()},
        Size{memory.cap.value_or(0)}, request);
  }
  if (!failure.requested) {
    const Text call = failure.call.name.empty() ? tr("a call") : verbatim(failure.call.name);
    return memory.free ? tr("The job held {held} when {call} found no room, with {free} free.", own,
                            call, free)
                       : tr("The job held {held} when {call} found no room.", own, call);
  }
  return memory.free ? tr("The job held {held} and asked for {request} more, with {free} free.",
                          own, request, free)
                     : tr("The job held {held} and asked for {request} more.", own, request);
}

bool Shortage::leftMuchFree() const {
  if (!knowsHolders() || failure.capRefusal || isFrameworks) return false;
  if (!memory.free) return withheld > plausibleOverhead(memory) + kHighestFloor;
  if (failure.requested || createsContext(failure.call)) return withheld > 2 * kHighestFloor;
  // A launch's stacks take a few hundred MiB on a large GPU, for each KiB that a thread has.
  return memory.free > std::max(4 * kHighestFloor, total / 32);
}

void explainRefusal(const Shortage& shortage, Finding& finding) {
  const CallResult& call = shortage.failure.call;
  if (!shortage.knowsHolders() || shortage.failure.capRefusal || shortage.isFrameworks ||
      (call.api == format::Api::Framework && shortage.failure.poolFigure("limit")))
    return;
  if (call.isCublas() && !shortage.failure.inner) {
    finding.evidence.push_back(
        tr("{result}, as cuBLAS does when it finds no memory.", describeResult(call)));
    finding.confidence = std::max(finding.confidence, Confidence::Likely);
  } else if (call.name.find("Launch") != std::string::npos) {
    finding.evidence.push_back(
        tr("A launch takes memory for its kernel's code, and for a stack for each thread that the "
           "GPU can run."));
  } else if (shortage.failure.requested && shortage.memory.free >= shortage.requested) {
    finding.evidence.push_back(
        shortage.withheld != 0
            ? tr("The driver refused although it reported enough free: it keeps some back.")
            : tr("For that, the driver was asked for {size}.",
                 Size{roundedByDriver(shortage.asked)}));
  }
}

std::optional<Shortage> findShortage(const Facts& facts) {
  if (!facts.failure || !facts.memory) return std::nullopt;
  const Failure& failure = *facts.failure;
  const Memory& memory = *facts.memory;
  const bool isOfCublas =
      (memory.free && !deviceFaultOf(failure) &&
       isCublasOutOfMemory(failure.call, *memory.free, memory.total.value_or(UINT64_MAX))) ||
      (failedWith(facts, {"CUBLAS_STATUS_ALLOC_FAILED"}) && facts.coverage.driver);
  const RecordedCall* recorded = failure.refusal();
  const CallResult& refusal = recorded != nullptr ? *recorded : failure.call;
  if ((!failure.isRefusal() && !isOfCublas) || wasRefusedHostMemory(facts) ||
      refusal.name.ends_with("Managed"))
    return std::nullopt;
  if (!facts.coverage.driver) return shortageByMessage(facts);
  const Bytes askedOfDriver = recorded != nullptr ? requestedBytes(*recorded) : std::nullopt;
  const bool isCapped = failure.capRefusal && memory.cap;
  if (!memory.total && !isCapped) return std::nullopt;

  Shortage shortage{facts, failure, memory, memory.total.value_or(UINT64_MAX / 4)};
  shortage.requested =
      failure.requested.value_or(isCapped                  ? failure.capRefusal->requestedBytes
                                 : createsContext(refusal) ? facts.typicalContextBytes()
                                                           : memory.free.value_or(0) + 2 * kMiB);
  // Nothing sensible is lost, and no sum below can overflow.
  shortage.requested = std::min(shortage.requested, UINT64_MAX / 4);
  shortage.asked =
      std::max(shortage.requested, std::min(askedOfDriver.value_or(0), UINT64_MAX / 4));
  shortage.beside = std::min(failure.poolFigure("beside").value_or(0), UINT64_MAX / 8);
  if (refusal.name == "cuMemCreate") {
    // A pool of mapped pages asks for them one at a time.
    shortage.asked = roundUp(shortage.asked, std::max<uint64_t>(askedOfDriver.value_or(1), 1));
  }

  if (memory.total) shareOutTheRest(shortage);

  if (isCapped) {
    shortage.asked =
        std::max(shortage.asked, std::min(failure.capRefusal->requestedBytes, UINT64_MAX / 4));
    shortage.isCap = shortage.needed() + shortage.neighbours <= shortage.total;
    if (shortage.isCap)
      shortage.overhead = minusOrZero(failure.capRefusal->jobBytes, memory.jobBytes());
    return shortage;
  }
  // Without the driver's figure of what was free, only the job's own bytes are evidence.
  const uint64_t assumed =
      memory.free ? 0
                  : minusOrZero(std::min(plausibleOverhead(memory), shortage.total / 10),
                                shortage.overhead);
  const uint64_t spare =
      minusOrZero(shortage.total, shortage.needed() + shortage.neighbours + assumed);
  if (refusal.api == format::Api::Framework) {
    const bool isArena = poolOwner(facts).pool == Framework::Pool::Arena;
    shortage.isFrameworks = isArena ? fitsLargerArena(shortage) : spare >= 2 * kMiB;
    // An arena that was sized by the cap refuses before the cap does.
    shortage.isCap = isArena && !shortage.isFrameworks && memory.cap &&
                     enforcedCap(facts).value_or(shortage.total) < shortage.total &&
                     shortage.live() + shortage.neighbours <= shortage.total;
    return shortage;
  }
  if (std::max(spare, failure.requested ? 0 : memory.free.value_or(0)) >
      std::max(2 * kHighestFloor, shortage.total / 2)) {
    return std::nullopt;
  }
  // The driver refused, so the request was more than it would give.
  const uint64_t left = minusOrZero(shortage.total, shortage.held() + shortage.neighbours);
  shortage.withheld = minusOrZero(left + 1, shortage.asked);
  return shortage;
}

}  // namespace cuwhy
