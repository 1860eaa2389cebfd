// One request is near or above the whole GPU.
#include <cmath>

#include "causes/advice.h"
#include "causes/rule.h"
#include "frameworks/activity.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

constexpr Share kNearlyWholeGpu{9, 10};
// What is computed from a piece is usually as large again, twice over.
constexpr Share kPieceOfRoom{1, 4};
constexpr int64_t kShortestSequence = 64;
constexpr uint64_t kBeyondNearlyAnyGpu = 150 * kGiB;

// The largest that occurs twice; 0 if none does. Three times, it is the side of a volume.
int64_t repeatedSize(const TensorShape& shape) {
  int64_t repeated = 0;
  for (const int64_t size : shape.sizes) {
    if (size >= kShortestSequence && std::ranges::count(shape.sizes, size) == 2)
      repeated = std::max(repeated, size);
  }
  return repeated;
}

}  // namespace

Answer rules::corruptSize(const Shortage& shortage) {
  if (!shortage.isAbsurd()) return No{"the request is of a size that a job could mean"};
  const uint64_t bytes = shortage.failure.requested.value_or(shortage.requested);
  Finding finding =
      shortage.finding(shortage.knowsHolders() ? Confidence::Proven : Confidence::Likely,
                       tr("one request is for {size}, so its size is a mistake", Size{bytes}));
  if (const auto asSigned = static_cast<int64_t>(bytes); asSigned < 0)
    finding.evidence.push_back(
        tr("As a signed number it is {number}: a negative size was converted.", asSigned));
  if (shortage.failure.tensor)
    finding.evidence.push_back(tr("The tensor would be {shape}.", shortage.failure.tensor->text()));
  finding.fixes.push_back(
      {tr("No GPU would help. Check how the size is computed at {place}: an overflow, an "
          "uninitialised value, or a broadcast of two long dimensions.",
          placeOfFailure(shortage.facts))});
  return finding;
}

Answer rules::giantAllocation(const Shortage& shortage) {
  const uint64_t withContext = shortage.requested + shortage.memory.context.value_or(0);
  if (shortage.isCap || !shortage.failure.requested ||
      withContext < kNearlyWholeGpu.of(shortage.total))
    return No{"the request is well below the GPU's size"};
  if (purposeOfBlock(shortage.failure.stack).second != nullptr || isScratchRefused(shortage))
    return No{"it is a buffer that a setting sizes, and no tensor to compute in pieces"};
  const auto& tensor = shortage.failure.tensor;
  const Size request{shortage.requested};
  const bool isOver = shortage.requested > shortage.total;
  Finding finding = shortage.finding(
      isOver && shortage.knowsHolders() ? Confidence::Proven : Confidence::Likely,
      isOver ? tr("one request, {request}, is more than the whole GPU's {total}", request,
                  Size{shortage.total})
             : tr("one request, {request}, is nearly the whole GPU's {total}", request,
                  Size{shortage.total}),
      {sentences({tensor ? tr("The tensor is {shape}.", tensor->text()) : Text(),
                  withContext > shortage.total
                      ? tr("Freeing memory or changing the allocator cannot make it fit.")
                      : shortage.describe()})});

  if (!shortage.failure.declarations.empty()) {
    finding.fixes.push_back(
        {tr("Make those fields smaller, or give them a smaller type: together they must take "
            "less than {size}.",
            Size{minusOrZero(shortage.limit(), shortage.live() - shortage.requested)})});
    return finding;
  }
  if (const auto fix = fixFor(Remedy::KeepDataOnHost, shortage.facts)) {
    finding.fixes.push_back(*fix);
    return finding;
  }
  const int64_t length = tensor ? repeatedSize(*tensor) : 0;
  if (length == 0) addFix(finding, shrinkTheBatch(shortage, budgetOf(shortage)));
  const uint64_t room = std::max(
      kPieceOfRoom.of(minusOrZero(shortage.limit(), shortage.live() - shortage.requested)), kMiB);
  const uint64_t pieces = (shortage.requested + room - 1) / room;
  finding.fixes.push_back(
      {tr("Compute it in {pieces} or more pieces, of {size} at most, at {place}.", pieces,
          Size{room}, placeOfFailure(shortage.facts)),
       {{}, {{"pieces", static_cast<double>(pieces)}}}});
  if (const auto node = describeNode(shortage.facts)) finding.evidence.push_back(*node);
  if (!shortage.knowsHolders() || (!tensor && !shortage.failure.label.empty()))
    addFix(finding, useLessMemory(shortage.facts));
  if (length == 0) return finding;
  finding.evidence.push_back(
      tr("{length} occurs twice in its shape, as in attention or in a broadcast of a column "
         "against a row, so memory grows with its square.",
         length));
  const auto fits =
      static_cast<int64_t>(static_cast<double>(length) / std::sqrt(static_cast<double>(pieces)));
  finding.fixes.push_back(
      {sentences({tr("A length of {length} would fit.", fits),
                  fixOr({}, Remedy::FuseAttention, shortage.facts).text,
                  tr("If the square is not meant, check the operands' shapes.")})});
  return finding;
}

Answer rules::largerThanAnyGpu(const Shortage& shortage) {
  if (shortage.memory.total || shortage.requested < kBeyondNearlyAnyGpu)
    return No{"the GPU's size is known, or a large GPU could hold the request"};
  Finding finding = shortage.finding(
      Confidence::Likely, tr("one request is for {size}, which is more than nearly any GPU has",
                             Size{shortage.requested}));
  if (shortage.failure.tensor)
    finding.evidence.push_back(tr("The tensor would be {shape}.", shortage.failure.tensor->text()));
  finding.fixes = {{tr("Compute it in pieces, or check the shapes at {place}.",
                       placeOfFailure(shortage.facts))}};
  addFix(finding,
         fixFor(Remedy::UseLess, shortage.facts, {.activity = activityOf(shortage.facts)}));
  return finding;
}

Answer rules::mayBeGrownGiant(const Shortage& shortage) {
  return suspectIf(
      !shortage.knowsHolders() && !shortage.isAbsurd() &&
          shortage.requested > kNearlyWholeGpu.of(std::min(shortage.total, kBeyondNearlyAnyGpu)),
      "earlier requests are known, or this one is well below the GPU's size");
}

// Such a size is often a count that a kernel should have written.
Answer rules::mayBeUnwrittenSize(const Shortage& shortage) {
  return suspectIf(!shortage.knowsHolders() && shortage.isAbsurd(),
                   "the calls are on record, or the size is one that a job could mean");
}

}  // namespace cuwhy
