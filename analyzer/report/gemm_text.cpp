#include "report/gemm_text.h"

#include <fmt/core.h>

#include "causes/phrases.h"
#include "common/size.h"

namespace cuwhy {

Lines describeOperands(const Facts& facts) {
  Lines lines;
  if (!facts.gemm) return lines;
  for (const Operand& operand : facts.gemm->operands) {
    std::string line = operand.name + "  ";
    if (operand.state == Operand::State::Unknown) {
      lines.push_back(line +
                      fmt::format("{:#x}, in no allocation that was recorded", operand.address));
      continue;
    }
    if (!operand.tensorName.empty()) line += operand.tensorName + "  ";
    line += operand.shape ? operand.shape->text()
                          : "an allocation of " + formatSize(operand.blockBytes);
    if (operand.offset != 0) line += fmt::format(" + {} bytes", operand.offset);
    if (facts.gemm->isOnOtherGpu(operand)) line += fmt::format(" on GPU {}", operand.device);
    lines.push_back(line + "  " + placeOf(operand.stack, facts) +
                    (operand.state == Operand::State::Freed ? "  (freed)" : ""));
  }
  return lines;
}

Lines describeLastSuccess(const Facts& facts) {
  if (!facts.gemm) return {};
  if (!facts.gemm->lastSuccess) return {"No such call from this line had succeeded before."};
  std::string changes;
  for (const Argument& earlier : facts.gemm->lastSuccess->arguments) {
    const Argument* now = facts.gemm->call.find(earlier.name);
    if (now == nullptr || !now->word || !earlier.word || now->word == earlier.word ||
        (earlier.type == "pointer" && now->word != 0U)) {
      continue;
    }
    changes += fmt::format("{}{} was {} (now {})", changes.empty() ? "" : ", ", earlier.name,
                           earlier.text(), now->text());
  }
  return {fmt::format("This call had succeeded {}. The last time, {}.",
                      facts.gemm->successes == 1 ? "once" : countOf(facts.gemm->successes, "time"),
                      changes.empty() ? "its sizes and types were the same" : changes)};
}

}  // namespace cuwhy
