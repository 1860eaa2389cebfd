#include "commands/run_report.h"

#include "base/diagnostics.h"
#include "base/display.h"
#include "frameworks/frameworks.h"
#include "job/leak_alarm.h"
#include "job/old_runs.h"
#include "report/report.h"
#include "report/terminal.h"

namespace cuwhy {
namespace {

// Of the launchers on a job's ranks, the one that prints the job's report: that of the rank which
// failed first, or else the first to fail or the last to succeed. Null while that is still open.
const LauncherRecord* findReporter(const Dump& dump, const Facts& facts) {
  const LauncherRecord* reporter = nullptr;
  const bool hasFailed = facts.ending.state == Ending::State::Failed;
  for (const LauncherRecord& launcher : dump.launchers) {
    const ProcessFacts* first = facts.firstToFail ? &facts.processes[*facts.firstToFail] : nullptr;
    const bool hasFirst =
        first != nullptr && first->host == launcher.host && first->launcherPid == launcher.pid;
    if (hasFirst && launcher.exitCode != 0) return &launcher;
    if (!hasFailed && !launcher.endTime) return nullptr;
    if (!launcher.endTime || (hasFailed && launcher.exitCode == 0)) continue;
    if (reporter == nullptr || (launcher.endTime < reporter->endTime) == hasFailed)
      reporter = &launcher;
  }
  return reporter;
}

// `cuwhy fix` helps a job that needs less than it takes, on a GPU that it has to itself.
bool mayBeFixed(const Facts& facts, const Verdict& verdict) {
  constexpr std::array kOutOfItsReach{Cause::OtherProcesses, Cause::RanksOnOneGpu,
                                      Cause::PinnedHostMemory, Cause::SimulationArtefact};
  return facts.failure && facts.failure->isRefusal() && !facts.failure->capRefusal &&
         facts.coverage.tensors && fixFor(&poolOwner(facts), Remedy::FindBatchByTrying, facts) &&
         !onlyInfers(facts) && std::ranges::count(kOutOfItsReach, verdict.cause) == 0;
}

// The record has the command with its secrets masked, since people paste reports.
Text fixCommand(const LauncherRecord& record, const RunOptions& options) {
  std::string line = "cuwhy fix";
  if (options.isSimulated) line += " --card " + shellWord(options.simulation.gpu);
  if (!options.out.empty()) line += " --out " + shellWord(options.out);
  line += " --";
  for (const std::string& word : record.command) line += " " + shellWord(word);
  return verbatim(line);
}

}  // namespace

void printRunReport(const Dump& dump, const Facts& facts, const LauncherRecord& record,
                    const RunOptions& options) {
  Verdict verdict = judge(facts);
  std::erase_if(verdict.warnings,
                [&](const Warning& warning) { return hasWarned(dump, warning.kind); });
  const bool hasSucceeded = record.exitCode == 0;
  const LauncherRecord* reporter = findReporter(dump, facts);
  // A launcher that ended before this one began has reported on an earlier job.
  const bool isLeftToAnother =
      facts.ranks.size() > (hasSucceeded ? 1 : 0) && dump.launchers.size() > 1 &&
      (reporter == nullptr || ((reporter->host != record.host || reporter->pid != record.pid) &&
                               reporter->endTime.value_or(UINT64_MAX) > record.startTime));
  std::string text;
  if (isLeftToAnother) {
    if (!hasSucceeded) text = terminalText({otherRankLine(facts)});
  } else if (hasSucceeded) {
    // Other launchers may share this run. If it is not over or has failed elsewhere, its cause is
    // not this job's.
    const Verdict onlyWarnings{{.cause = Cause::None}, {}, verdict.warnings};
    const bool hasRunSucceeded = facts.ending.state == Ending::State::Succeeded;
    text = terminalText(successLines(facts, hasRunSucceeded ? verdict : onlyWarnings));
  } else {
    Document report = reportOf(facts, verdict, Detail::Brief);
    if (mayBeFixed(facts, verdict))
      report.sections.push_back(
          {"try", tr("Try"), {paragraph(fixCommand(record, options))}, {}, Wrap::Never});
    text = "\n" + terminalText(report, TerminalStyle::of(STDERR_FILENO));
  }
  // The report's own last line stays the last.
  if (const Text old = isLeftToAnother ? Text() : describeOldRuns(dump.folder); !old.empty())
    complain(old);
  std::fwrite(text.data(), 1, text.size(), stderr);
}

}  // namespace cuwhy
