#include "replay/failed_process.h"

#include <algorithm>
#include <csignal>

#include "replay/exceptions.h"
#include "replay/ranks.h"

namespace cuwhy {
namespace {

// Whether another rank's own error came first. A rank that was only stopped afterwards may have a
// harmless failure as its last call.
bool followsAnothersError(const Facts& facts, size_t index, uint64_t failureTime) {
  const ProcessFacts& process = facts.processes[index];
  return std::ranges::any_of(facts.processes, [&](const ProcessFacts& other) {
    if (!other.rank || !process.rank || other.rank == process.rank || !other.exception ||
        other.hasFailedCall || blamesPeer(*other.exception)) {
      return false;
    }
    // Two hosts' clocks may disagree.
    return (process.diedOfSignal && !process.exception) ||
           (other.host == process.host && other.exception->time < failureTime);
  });
}

// Such a worker sends its exception to its caller, and is later shut down in good order.
bool hasFailedForCaller(const ProcessFacts& worker, const Facts& facts) {
  return !worker.workerName.empty() && facts.ending.state == Ending::State::Failed &&
         std::ranges::none_of(facts.processes, [](const ProcessFacts& process) {
           return process.exception && !process.exception->report.is(ErrorKind::NamesGpu) &&
                  !process.exception->report.lacksMemory();
         });
}

// Any pool of workers does so too. Then the caller, which had no failure of its own, repeats the
// worker's lack of memory, or says only that a worker ended.
bool repeatsWorkersRefusal(const Facts& facts, const std::vector<ProcessScan>& scans) {
  bool isRepeated = false;
  for (size_t i = 0; i < scans.size(); ++i) {
    const ProcessFacts& process = facts.processes[i];
    if (process.exitCode != 0 && scans[i].failures.decisive() != nullptr) return false;
    isRepeated |= process.exception && (process.exception->report.is(ErrorKind::OutOfMemory) ||
                                        process.exception->report.is(ErrorKind::HidesCause));
  }
  return isRepeated;
}

// A worker may log its exception and exit with 0. That counts if its parent says only that it
// ended.
void addHiddenExceptions(const Replay& replay, std::vector<ProcessScan>& scans, Symbols& symbols,
                         Facts& facts) {
  if (std::ranges::none_of(facts.processes, [](const ProcessFacts& process) {
        return process.exception && process.exception->report.is(ErrorKind::HidesCause);
      }))
    return;
  for (size_t i = 0; i < scans.size(); ++i) {
    ProcessFacts& process = facts.processes[i];
    if (process.exitCode != 0) continue;
    const Definitions& definitions = replay.processes()[i].definitions();
    process.exception = describeException(definitions, scans[i].lastBackwardError, symbols);
    if (process.exception) settleFailures(*process.exception, definitions, scans[i].failures);
  }
}

}  // namespace

void addExceptions(const Replay& replay, std::vector<ProcessScan>& scans, Symbols& symbols,
                   Facts& facts) {
  for (size_t i = 0; i < scans.size(); ++i) {
    ProcessFacts& process = facts.processes[i];
    if (process.rank && facts.ending.state == Ending::State::Failed) {
      process.lastWork = symbols.stackOf(replay.processes()[i].definitions(), scans[i].lastBlock);
      process.lastWorkTime = scans[i].lastBlockTime;
    }
    if (process.exitCode == 0) continue;
    process.exception =
        describeException(replay.processes()[i].definitions(), scans[i].lastBackwardError, symbols);
    FailureTracker& failures = scans[i].failures;
    if (process.exception) {
      settleFailures(*process.exception, replay.processes()[i].definitions(), failures);
      continue;
    }
    // A handler may allocate a little before it exits, or throws again and so aborts.
    const auto hasLittleAfter = [&](const FailureSite& site) {
      return failures.hasLittleAfter(site);
    };
    if ((process.exitCode || process.signal == SIGABRT) && failures.decisive() == nullptr &&
        facts.ending.state == Ending::State::Failed && !facts.ending.stopRequest &&
        failures.reopen(hasLittleAfter)) {
      scans[i].hasLittleAfter = true;
    }
  }
  addHiddenExceptions(replay, scans, symbols, facts);
}

std::optional<size_t> findFailedProcess(Facts& facts, const std::vector<ProcessScan>& scans) {
  std::optional<size_t> first;
  if (facts.ending.state == Ending::State::Succeeded) return first;
  const bool isRepeated = repeatsWorkersRefusal(facts, scans);
  for (size_t i = 0; i < scans.size(); ++i) {
    const FailureSite* site = scans[i].failures.decisive();
    ProcessFacts& process = facts.processes[i];
    process.hasFailedCall =
        site != nullptr && (process.exitCode != 0 || hasFailedForCaller(process, facts) ||
                            (isRepeated && isOutOfMemory(site->last)));
  }
  const auto timeOf = [&](size_t i) { return scans[i].failures.decisive()->last.time; };
  for (size_t i = 0; i < scans.size(); ++i) {
    if (!facts.processes[i].hasFailedCall || followsAnothersError(facts, i, timeOf(i))) continue;
    if (!first || timeOf(i) < timeOf(*first)) first = i;
  }
  return first;
}

}  // namespace cuwhy
