#include "watch/live_view.h"

#include <cmath>

#include "causes/phrases.h"
#include "causes/verdict.h"
#include "common/settings.h"
#include "report/rows.h"

namespace cuwhy {
namespace {

Text describeNow(const Facts& facts) {
  const Memory& memory = *facts.memory;
  const Size used{memory.jobBytes() + memory.context.value_or(0)};
  const auto step = facts.position ? facts.position->step : std::nullopt;
  return join({step ? tr("step {step}", *step) : Text(),
               memory.total ? tr("{size} of {total} on GPU {device}", used, Size{*memory.total},
                                 memory.device)
                            : tr("{size} on GPU {device}", used, memory.device)},
              Separator::Phrases);
}

Rows chartRows(History history, const TerminalStyle& style) {
  constexpr uint64_t kHeight = 4;
  constexpr std::array kBars{" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  history.add(wallClock(), history.latest);
  const uint64_t top = std::ranges::max(history.highest);
  if (top == 0) return {};
  const size_t count = history.highest.size();
  const size_t width = style.width - (style.isNarrow() ? 14 : 24);
  Rows rows;
  for (uint64_t level = kHeight; level-- != 0;) {
    std::string line;
    for (size_t column = 0; column < width; ++column) {
      const size_t first = column * count / width;
      uint64_t bytes = 0;
      for (size_t i = first; i < std::max((column + 1) * count / width, first + 1); ++i)
        bytes = std::max(bytes, history.highest[i]);
      const auto eighths = static_cast<uint64_t>(
          std::llround(8.0 * kHeight * static_cast<double>(bytes) / static_cast<double>(top)));
      const uint64_t own = std::min<uint64_t>(minusOrZero(eighths, 8 * level), 8);
      line += style.hasUnicode ? kBars[own] : own >= 4 ? "#" : " ";
    }
    rows.push_back({{verbatim(level + 1 == kHeight ? formatSize(top)
                              : level == 0         ? "0"
                                                   : " "),
                     verbatim(line + (style.hasUnicode ? "▏" : "|"))}});
  }
  rows.push_back({{verbatim(" "), tr("in use over the last {seconds} s",
                                     count * history.stretch / 1'000'000'000)}});
  return rows;
}

Rows growthRows(const Facts& facts) {
  Rows rows;
  if (!facts.leak) return rows;
  std::vector<LeakingLine> lines = facts.leak->lines;
  std::ranges::stable_sort(lines, std::greater{}, &LeakingLine::bytesEachTime);
  lines.resize(std::min<size_t>(lines.size(), 3));
  rows.reserve(lines.size());
  for (const LeakingLine& line : lines) {
    rows.push_back(
        {{verbatim("+" + formatSize(line.bytesEachTime)),
          facts.leak->loop == Loop::Step ? tr("each step, {size} by now", Size{line.bytes})
                                         : tr("each time round, {size} by now", Size{line.bytes}),
          placeOf(line.stack, facts)}});
  }
  return rows;
}

// What both forms of the view show.
struct Look {
  Facts facts;  // of the fullest process
  Texts warnings;
  Rows ranks;  // empty for a job of one process
};

Look lookAt(LiveRun& run, size_t fullest) {
  constexpr size_t kMostRanks = 8;
  Look look{run.factsOf(fullest)};
  std::multimap<int, Row> byRank;
  const auto add = [&](const Facts& facts) {
    if (const auto warning = warnOfRunningLeak(facts); warning && look.warnings.empty())
      look.warnings.push_back(warning->text);
    byRank.emplace(facts.processes.front().rank.value_or(INT32_MAX),
                   Row{{nameOfProcess(facts, 0, false), describeNow(facts)}});
  };
  for (size_t process = 0; process < run.processCount(); ++process) {
    if (!run.hasAllocated(process)) continue;
    process == fullest ? add(look.facts) : add(run.factsOf(process));
  }
  for (const auto& [rank, row] : byRank) {
    if (byRank.size() > 1 && look.ranks.size() < kMostRanks) look.ranks.push_back(row);
  }
  if (byRank.size() > kMostRanks)
    look.ranks.push_back(paragraph(tr("and {count} more", byRank.size() - kMostRanks)));

  run.addHolders(look.facts);
  const Memory& memory = *look.facts.memory;
  if (memory.cap && look.facts.cap->onlyWarns &&
      memory.jobBytes() + memory.context.value_or(0) > *memory.cap)
    look.warnings.push_back(tr("The job is over its cap of {cap}.", Size{*memory.cap}));
  return look;
}

Text waitingHeadline() { return tr("waiting for the first allocation"); }

}  // namespace

Document liveView(LiveRun& run, const TerminalStyle& style) {
  const auto process = run.fullestProcess();
  if (!process) return {false, waitingHeadline()};
  const auto [facts, warnings, ranks] = lookAt(run, *process);
  return {facts.isSimulated(),
          describeNow(facts),
          {tr("q quits")},
          {{"warning", tr("Warning"), paragraphs(warnings)},
           {"memory",
            tr("GPU {device}", facts.memory->device),
            memoryRows(facts, tr("now")),
            {kSizeColumn},
            Wrap::Never},
           {"growing",
            tr("Growing"),
            growthRows(facts),
            {{.width = 9, .gap = 1, .alignsRight = true}},
            Wrap::Never},
           {"history",
            tr("History"),
            chartRows(run.historyOf(*process), style),
            {kSizeColumn},
            Wrap::Never},
           holdersSection(facts, 5, Wrap::Never),
           {"ranks", tr("Ranks"), ranks, {Column{}}, Wrap::Never}}};
}

Texts liveLines(LiveRun& run) {
  const auto process = run.fullestProcess();
  if (!process) return {fromCuwhy(waitingHeadline(), false)};
  const auto [facts, warnings, ranks] = lookAt(run, *process);
  Texts lines{
      fromCuwhy(join({describeNow(facts), facts.memory->tensors ? describeTensors(facts) : Text()},
                     Separator::Semicolon),
                facts.isSimulated())};
  for (const Text& warning : warnings)
    lines.push_back(fromCuwhy(tr("warning: {sentences}", warning), facts.isSimulated()));
  return lines;
}

}  // namespace cuwhy
