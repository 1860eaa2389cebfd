#include "causes/process_ends.h"

#include <algorithm>
#include <csignal>

#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

// PyTorch's time-out is ten minutes or more, unless the job sets a shorter one.
constexpr double kShortestWatchdogSeconds = 60;

bool hasLoadedNccl(const ProcessFacts& process) {
  return std::ranges::any_of(process.cudaModules, [](const Module& module) {
    return module.soname.starts_with("libnccl") || frameworkOfLibrary(module) != nullptr;
  });
}

}  // namespace

bool failedByItselfFirst(const Facts& facts) {
  if (!facts.firstToFail) return false;
  const ProcessFacts& first = facts.processes[*facts.firstToFail];
  if (facts.failure && (first.exitCode || !facts.coverage.run)) return true;
  if (facts.ranks.empty() || !first.exception) return false;
  const ErrorReport& error = first.exception->report;
  return error.is(ErrorKind::CollectiveTimeout) ||
         (!error.is(ErrorKind::PeerGone) && !error.is(ErrorKind::ChildEnded) &&
          first.exception->type != "KeyboardInterrupt");
}

std::optional<int> fatalSignal(const Facts& facts) {
  return facts.ending.signal ? facts.ending.signal : facts.error().host.signal;
}

double secondsOfSilence(const Facts& facts) {
  uint64_t longest = 0;
  for (const ProcessFacts& process : facts.processes) {
    const bool mayHaveAborted = process.diedOfSignal && process.signal.value_or(SIGABRT) == SIGABRT;
    if (mayHaveAborted && process.lastWorkTime != 0 && hasLoadedNccl(process))
      longest = std::max(longest, minusOrZero(facts.ending.time, process.lastWorkTime));
  }
  return static_cast<double>(longest) / 1e9;
}

bool haveRanksFallenSilent(const Facts& facts) {
  return !facts.ranks.empty() && !facts.failure && !facts.raised &&
         secondsOfSilence(facts) >= kShortestWatchdogSeconds;
}

Text citeException(const Facts& facts) {
  return facts.raised ? tr("The job said {error}", facts.exception()->headline()) : Text();
}

}  // namespace cuwhy
