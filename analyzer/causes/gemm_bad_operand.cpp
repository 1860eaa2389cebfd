// A GEMM's operand was freed, is on another GPU, or runs past its allocation. cuBLAS does not check
// that, so the error often comes from a later call.
#include <fmt/core.h>

#include "causes/causes.h"
#include "causes/gemm_rules.h"
#include "causes/phrases.h"
#include "facts/statuses.h"

namespace cuwhy {
namespace {

struct Problem {
  std::string text;
  std::string evidence;
  std::string fix;
  bool isSure = true;
};

std::optional<Problem> check(const Operand& operand, const GemmStory& story, const Facts& facts) {
  const std::string made = operand.name + " was allocated at " + placeOf(operand.stack, facts);
  if (operand.spanBytes == 0U) return std::nullopt;
  if (operand.state == Operand::State::Freed) {
    const std::string freed = placeOf(operand.freeStack, facts);
    // A freed tensor's memory stays in the pool, so it gives wrong values but seldom an error.
    return Problem{operand.name + " had been freed",
                   made + (freed.empty() ? "." : ", and freed at " + freed + "."),
                   "Keep " + operand.name + " alive until the GEMM has run" +
                       (freed.empty() ? "." : ": move the free at " + freed + " after it."),
                   !operand.isTensor};
  }
  if (operand.runsPastEnd()) {
    return Problem{
        fmt::format("{} runs {} past the end of its allocation", operand.name,
                    formatSize(*operand.spanBytes - (operand.blockBytes - operand.offset))),
        fmt::format("{} with {} bytes. The call reaches {} bytes from offset {}.", made,
                    operand.blockBytes, *operand.spanBytes, operand.offset),
        fmt::format(
            "Allocate at least {} bytes for {}, or correct its sizes, leading dimension or type.",
            operand.offset + *operand.spanBytes, operand.name)};
  }
  if (story.isOnOtherGpu(operand)) {
    // With peer access it would be legal.
    return Problem{
        fmt::format("{} is on GPU {}, but the call ran on GPU {}", operand.name, operand.device,
                    story.call.device),
        made + ".",
        fmt::format("Allocate {} on GPU {}, or copy it there.", operand.name, story.call.device),
        false};
  }
  return std::nullopt;
}

std::optional<Verdict> blame(const GemmStory& story, const Facts& facts, bool isTheFailure) {
  for (const Operand& operand : story.operands) {
    const auto problem = check(operand, story, facts);
    if (!problem) continue;
    Verdict verdict{"gemm-bad-operand",
                    problem->isSure && isTheFailure ? Confidence::Proven : Confidence::Likely,
                    "bad operand to " + story.call.name + ": " + problem->text,
                    {problem->evidence},
                    {{problem->fix}}};
    verdict.argument = operand.name;
    if (!isTheFailure) {
      verdict.evidence.push_back(
          fmt::format("That GEMM, at {}, returned before it ran. The error came out of {}.",
                      placeOf(story.stack, facts), facts.failure->call.name));
    }
    verdict.evidence.push_back("The call had " + describeGemm(story.call) + ".");
    return verdict;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Verdict> findGemmBadOperand(const Facts& facts) {
  if (!facts.failure) return std::nullopt;
  const auto fault = deviceFaultOf(*facts.failure);
  if (fault && !isAddressFault(*fault)) return std::nullopt;
  if (fault || facts.failure->call.statusName() == "CUBLAS_STATUS_EXECUTION_FAILED") {
    for (auto story = facts.earlierGemms.rbegin(); story != facts.earlierGemms.rend(); ++story) {
      if (auto verdict = blame(*story, facts, false)) return verdict;
    }
  }
  return facts.gemm ? blame(*facts.gemm, facts, true) : std::nullopt;
}

}  // namespace cuwhy
