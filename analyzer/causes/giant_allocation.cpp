// One request is near or above the whole GPU.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "causes/advice.h"
#include "causes/causes.h"
#include "causes/phrases.h"

namespace cuwhy {
namespace {

Verdict describeCorrupt(const Shortage& shortage) {
  const uint64_t bytes = shortage.failure.requested.value_or(shortage.requested);
  Verdict verdict =
      shortage.verdict("giant-allocation", Confidence::Proven,
                       "one request is for " + formatSize(bytes) + ", so its size is a mistake");
  const auto asSigned = static_cast<int64_t>(bytes);
  if (asSigned < 0)
    verdict.evidence.push_back(
        fmt::format("As a signed number it is {}: a negative size was converted.", asSigned));
  if (shortage.failure.tensor)
    verdict.evidence.push_back("The tensor would be " + shortage.failure.tensor->text() + ".");
  verdict.fixes.push_back(
      {"No GPU would help. Check how the size is computed at " +
       placeOf(shortage.failure.stack, shortage.facts) +
       ": an overflow, an uninitialised value, or a broadcast of two long dimensions."});
  return verdict;
}

// The largest that occurs twice; 0 if none does.
int64_t repeatedSize(const TensorShape& shape) {
  int64_t repeated = 0;
  for (const int64_t size : shape.sizes) {
    if (size >= 64 && std::ranges::count(shape.sizes, size) > 1)
      repeated = std::max(repeated, size);
  }
  return repeated;
}

}  // namespace

std::optional<Verdict> findCorruptSize(const Shortage& shortage) {
  return shortage.isAbsurd() ? std::optional(describeCorrupt(shortage)) : std::nullopt;
}

std::optional<Verdict> findGiantAllocation(const Shortage& shortage) {
  const uint64_t withContext = shortage.requested + shortage.memory.context.value_or(0);
  if (shortage.isCap || !shortage.failure.requested || withContext < shortage.total / 10 * 9)
    return std::nullopt;
  const auto& tensor = shortage.failure.tensor;
  const bool neverFits = withContext > shortage.total;
  Verdict verdict = shortage.verdict(
      "giant-allocation",
      shortage.requested > shortage.total ? Confidence::Proven : Confidence::Likely,
      fmt::format("one request, {}, is {} the whole GPU's {}", formatSize(shortage.requested),
                  shortage.requested > shortage.total ? "more than" : "nearly",
                  formatSize(shortage.total)));
  verdict.evidence.push_back((tensor ? "The tensor is " + tensor->text() + ". " : "") +
                             (neverFits
                                  ? "Freeing memory or changing the allocator cannot make it fit."
                                  : shortage.describe()));

  // What is computed from it is usually as large again, twice over.
  const uint64_t room =
      std::max(excess(shortage.limit(), shortage.live() - shortage.requested) / 4, kMiB);
  const uint64_t pieces = (shortage.requested + room - 1) / room;
  Fix fix{fmt::format("Compute it in {} or more pieces, of {} at most, at {}.", pieces,
                      formatSize(room), placeOf(shortage.failure.stack, shortage.facts))};
  fix.values["pieces"] = static_cast<double>(pieces);
  verdict.fixes.push_back(std::move(fix));
  if (const int64_t size = tensor ? repeatedSize(*tensor) : 0) {
    verdict.evidence.push_back(
        fmt::format("{} occurs twice in its shape, as in attention or in a broadcast of a column "
                    "against a row, so memory grows with its square.",
                    size));
    const auto fits =
        static_cast<int64_t>(static_cast<double>(size) / std::sqrt(static_cast<double>(pieces)));
    verdict.fixes.push_back({fmt::format(
        "A length of {} would fit. {}If the square is not meant, check the operands' shapes.", fits,
        shortage.facts.torchVersion.starts_with("1.")
            ? ""
            : "For attention, torch.nn.functional.scaled_dot_product_attention never stores "
              "it. ")});
  } else if (const auto batch = shrinkTheBatch(shortage)) {
    verdict.fixes.insert(verdict.fixes.begin(), *batch);
  }
  return verdict;
}

}  // namespace cuwhy
