// The framework refused by a limit of its own, while the GPU and the cap had room. Where its pool
// is closed to us, its own words are the evidence.
#include <cmath>

#include "causes/advice.h"
#include "causes/rule.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

constexpr Share kRoomThatPoolLacks{1, 8};  // of the GPU; with less free, the pool has it all
constexpr Share kLargestPool{19, 20};
constexpr uint64_t kLargestSmallSegment = 20 * kMiB;

// The pool refused, and no call to the driver had failed.
bool wasRefusedByPool(const Facts& facts) {
  return !facts.failure && facts.error().is(ErrorKind::OwnLimit) &&
         (facts.peak || !facts.coverage.run);
}

// What the job could have had in all; empty if its peak is not on record.
Bytes wholeRoomOf(const Facts& facts) {
  if (!facts.peak) return std::nullopt;
  return enforcedCap(facts).value_or(facts.peak->total.value_or(UINT64_MAX));
}

// What a higher limit could add to the pool.
uint64_t roomBesidePool(const Facts& facts) {
  return minusOrZero(
      *wholeRoomOf(facts),
      facts.peak->bytes + (facts.memory ? facts.memory->otherProcesses.value_or(0) : 0));
}

Text describePoolPeak(const Facts& facts) {
  return tr("No call to the driver failed, and the job's peak was {peak}.",
            Size{facts.peak->bytes});
}

bool isPoolFull(const Facts& facts) {
  return wasRefusedByPool(facts) && facts.peak &&
         roomBesidePool(facts) < kRoomThatPoolLacks.of(*wholeRoomOf(facts));
}

bool exceedsWholeGpu(const Facts& facts) {
  return wasRefusedByPool(facts) && facts.peak && facts.peak->total &&
         facts.error().requested > kLargestPool.of(*facts.peak->total);
}

}  // namespace

Answer rules::frameworkLimit(const Shortage& shortage) {
  if (!shortage.isFrameworks) return No{"the driver or the cap refused"};
  const Facts& facts = shortage.facts;
  const uint64_t wanted = shortage.memory.tensors.value_or(0) + shortage.memory.cached.value_or(0) +
                          std::max(roundUp(shortage.requested, 2 * kMiB), kLargestSmallSegment);
  const auto whole = static_cast<double>(enforcedCap(facts).value_or(shortage.total));
  const Framework& owner = poolOwner(facts);
  Finding finding = shortage.finding(
      facts.error().allowed ? Confidence::Proven : Confidence::Likely,
      tr("{framework} refused by a limit of its own, and the GPU had room", owner.name),
      {shortage.describe(), tr("The driver was never asked.")});
  if (const Bytes limit = shortage.failure.poolFigure("limit")) {
    finding.evidence.back() =
        tr("Its limit is {limit}. This point takes {size}, and the rest of the job may need more.",
           Size{*limit},
           Size{shortage.memory.tensors.value_or(0) + shortage.requested + shortage.beside});
  }
  addFix(finding, fixFor(&owner, Remedy::RaiseOwnLimit, facts,
                         {.bytes = shortage.largestArena(),
                          .fraction = std::min(
                              std::ceil(static_cast<double>(wanted) / whole * 100) / 100, 1.0)}));
  return finding;
}

Answer rules::giantPoolRequest(const Facts& facts) {
  if (!exceedsWholeGpu(facts)) return No{"no pool refused a request for about the whole GPU"};
  const char* name = facts.error().framework->name;
  const Size request{*facts.error().requested};
  const Size total{*facts.peak->total};
  const bool isOver = request.bytes > total.bytes;
  return Finding{
      isOver ? Confidence::Proven : Confidence::Likely,
      isOver
          ? tr("out of memory in {framework}'s pool: one request, {request}, is more than the "
               "whole "
               "GPU's {total}",
               name, request, total)
          : tr("out of memory in {framework}'s pool: one request, {request}, is nearly the whole "
               "GPU's {total}",
               name, request, total),
      {tr("Freeing memory or changing the allocator cannot make it fit.")},
      {{tr("Compute it in pieces, or check the shapes at {place}.",
           orFailedLine(placeOf(facts.exception()->stack, facts)))}}};
}

Answer rules::fullPool(const Facts& facts) {
  if (!isPoolFull(facts)) return No{"no pool that fills the GPU refused"};
  return Finding{Confidence::Possible,
                 tr("out of memory in {framework}'s pool, which has nearly all of the GPU",
                    facts.error().framework->name),
                 {describePoolPeak(facts)},
                 {{tr("Use a smaller batch or model. cuwhy cannot see into this pool; the "
                      "framework's own message lists what is in it.")}}};
}

Answer rules::poolLimit(const Facts& facts) {
  if (!wasRefusedByPool(facts)) return No{"no framework's pool refused by itself"};
  if (isPoolFull(facts) || exceedsWholeGpu(facts)) return No{"a higher limit would not help"};
  const Framework* framework = facts.error().framework;
  Finding finding =
      facts.peak
          ? Finding{Confidence::Likely,
                    tr("{framework} refused by a limit of its own, and the GPU had room",
                       framework->name),
                    {describePoolPeak(facts)}}
          : Finding{Confidence::Likely,
                    tr("{framework} refused by a limit of its own", framework->name),
                    {tr("Its message is about its own pool, and not a refusal by the driver.")}};
  if (const auto node = describeNode(facts)) finding.evidence.push_back(*node);
  addFix(finding, fixFor(framework, Remedy::RaiseOwnLimit, facts));
  return finding;
}

Answer rules::mayBeOwnLimit(const Facts& facts) {
  return suspectIf(
      facts.error().is(ErrorKind::ServerCacheTooSmall) ||
          (wasRefusedMemory(facts) && facts.failure->call.api == format::Api::Framework &&
           !facts.failure->poolFigure("limit")),
      "no framework refused by itself");
}

}  // namespace cuwhy
