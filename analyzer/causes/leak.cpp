// The low point of live memory rises time after time, from the same lines.
#include <fmt/core.h>

#include <algorithm>

#include "causes/advice.h"
#include "causes/causes.h"
#include "causes/phrases.h"

namespace cuwhy {
namespace {

const char* unitOf(const Leak& leak) {
  return leak.loop == Loop::Step ? "step" : leak.loop == Loop::Call ? "batch" : "iteration";
}

std::string describeGrowth(const LeakingLine& line, const Leak& leak, const Facts& facts) {
  const std::string what = line.isRegrown ? "one tensor that is joined up"
                           : line.shape   ? fmt::format("{} x {}", line.count, line.shape->text())
                                          : countOf(line.count, "block");
  return fmt::format("{} holds {} ({}), and gains {} each {}.", placeOf(line.stack, facts),
                     formatSize(line.bytes), what, formatSize(line.bytesEachTime), unitOf(leak));
}

Fix cure(const Leak& leak, const Facts& facts) {
  const LeakingLine& line = leak.lines.front();
  const std::string place = placeOf(line.stack, facts);
  if (isInHuggingFaceTrainer(line.stack, "evaluation_loop")) {
    return {
        "Trainer gathers every prediction on the GPU. Set eval_accumulation_steps=1 to move them "
        "to the host after each batch, or shrink them with preprocess_logits_for_metrics."};
  }
  if (!facts.coverage.tensors || !line.shape) {
    return {"Free what " + place +
            " allocates before it runs again, or allocate it once outside the loop."};
  }
  if (leak.isInEvaluation)
    return {"Move predictions off the GPU as they are gathered: call .cpu() on what is kept from " +
            place + "."};
  return {
      "Keep numbers, not tensors, between steps: call .item() or .detach().cpu() on what is kept "
      "from " +
      place + "."};
}

std::optional<Verdict> findLeakOf(const Shortage& shortage, uint64_t leastBytes) {
  const Facts& facts = shortage.facts;
  if (!facts.leak) return std::nullopt;
  const Leak& leak = *facts.leak;
  // A joined tensor is needed twice while it is copied.
  const bool isJoining = std::ranges::any_of(leak.lines, &LeakingLine::isRegrown);
  if (leak.bytes < leastBytes || leak.bytes * (isJoining ? 2 : 1) < shortage.shortfall())
    return std::nullopt;

  const bool isSure = leak.loop == Loop::Step && leak.times >= 5 &&
                      leak.bytes >= shortage.memory.jobBytes() / 4 &&
                      shortage.strangers < shortage.total / 4;
  Verdict verdict = shortage.verdict(
      "leak", isSure ? Confidence::Proven : Confidence::Likely,
      fmt::format("{} is kept from every {}, {} by now", formatSize(leak.bytesEachTime),
                  unitOf(leak), formatSize(leak.bytes)));
  for (size_t i = 0; i < std::min<size_t>(leak.lines.size(), 3); ++i)
    verdict.evidence.push_back(describeGrowth(leak.lines[i], leak, facts));
  verdict.fixes.push_back(cure(leak, facts));
  verdict.fixes.back().text += " A larger GPU would only fail later.";
  if (leak.loop == Loop::Launch) verdict.alternatives = {"gpu-too-small"};
  return verdict;
}

}  // namespace

std::optional<Verdict> findLargeLeak(const Shortage& shortage) {
  return findLeakOf(shortage, std::max(shortage.memory.jobBytes() / 5, shortage.strangers / 4));
}

std::optional<Verdict> findSmallLeak(const Shortage& shortage) {
  return findLeakOf(shortage, shortage.limit() / 100);
}

std::optional<Warning> warnOfLeak(const Facts& facts) {
  // Beyond this, no job runs long enough to care.
  constexpr uint64_t kMostTimes = 1'000'000;
  if (!facts.leak || !facts.leakLimit || facts.leak->bytesEachTime < 4 * kKiB ||
      facts.leak->loop == Loop::Launch)
    return std::nullopt;
  const Leak& leak = *facts.leak;
  const uint64_t limitAt =
      leak.times + excess(*facts.leakLimit, leak.peakBytes) / leak.bytesEachTime + 1;
  if (limitAt > kMostTimes) return std::nullopt;
  return Warning{
      "leak", fmt::format("A leak: {} At this rate the job runs out of memory at about {} {}. {}",
                          describeGrowth(leak.lines.front(), leak, facts), unitOf(leak), limitAt,
                          cure(leak, facts).text)};
}

}  // namespace cuwhy
