#include "replay/endings.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <span>

#include "common/process_status.h"
#include "common/settings.h"
#include "common/visibility.h"
#include "dump/ownership.h"

namespace cuwhy {
namespace {

std::optional<int> numberIn(const std::string& text) {
  int number = 0;
  const bool isRead =
      std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc{};
  return isRead && number >= 0 ? std::optional(number) : std::nullopt;
}

std::optional<int> firstNumber(const std::map<std::string, std::string>& environment,
                               std::span<const char* const> names) {
  for (const char* name : names) {
    const auto found = environment.find(name);
    if (found != environment.end() && numberIn(found->second)) return numberIn(found->second);
  }
  return std::nullopt;
}

bool isRunning(const LauncherRecord& launcher) {
  if (launcher.endTime || launcher.host != hostName()) return false;
  const ProcessStatus status = readProcessStatus(launcher.pid);
  return status.startTicks == launcher.startTicks && status.state != 'Z' && status.state != '\0';
}

bool hasFailed(const LauncherRecord& launcher) {
  return launcher.endTime && launcher.exitCode != 0;
}

Ending endingOfProcesses(const std::vector<ProcessFacts>& processes) {
  using State = Ending::State;
  for (const ProcessFacts& process : processes) {
    if (process.isRunning) return {State::Running};
  }
  for (const ProcessFacts& process : processes) {
    if (process.exitCode.value_or(0) != 0) return {State::Failed, process.exitCode};
  }
  if (std::ranges::any_of(processes, &ProcessFacts::diedOfSignal)) return {State::Failed};
  const bool anyExited =
      std::ranges::any_of(processes, [](const auto& process) { return process.exitCode == 0; });
  return anyExited ? Ending{State::Succeeded, 0} : Ending{};
}

}  // namespace

ProcessFacts describeProcess(const ProcessReader& process, const Dump& dump) {
  const format::RingHeader& header = process.header();
  ProcessFacts facts{
      .host = header.file.host,
      .pid = static_cast<int>(header.file.pid),
      .rank = firstNumber(process.definitions().environment, kRankVariables),
      .program = process.definitions().program,
      .isRunning = process.isRunning(),
      .environment = process.definitions().environment,
      .localRank = firstNumber(process.definitions().environment, kLocalRankVariables),
      .launcherPid = static_cast<int>(header.file.launcherPid),
      .endTime = header.ending == format::Ending::Exited ? header.exitTime : 0,
      .isRecorded = true,
      .parentPid = static_cast<int>(header.file.parentPid),
      .startTime = header.file.startTime,
      .libraries = process.definitions().libraries,
      .stem = process.stem(),
      .workerName = process.definitions().workerName};
  // A worker inherits the rank of the task that spawned it.
  if (const auto own = numberIn(process.definitions().workerRank)) facts.rank = own;
  for (const auto& [ordinal, gpu] : process.definitions().gpus) facts.gpus.push_back(gpu);
  for (const auto& module : process.definitions().everyModule) {
    if (isNvidiaLibrary(*module) || module->soname == "libtorch_cuda.so")
      facts.cudaModules.push_back(*module);
  }
  if (header.ending == format::Ending::Exited) facts.exitCode = header.exitCode;
  facts.diedOfSignal =
      header.ending == format::Ending::Unknown && process.hasRing() && !facts.isRunning;

  // The launcher saw the true end, also of a process that crashed in an exit handler.
  for (const LauncherRecord& launcher : dump.launchers) {
    if (launcher.host == facts.host && launcher.jobPid == facts.pid && launcher.endTime &&
        header.ending != format::Ending::Replaced) {
      facts.exitCode = launcher.exitCode;
      facts.signal = launcher.signal;
      facts.diedOfSignal = launcher.signal.has_value();
      facts.isRunning = false;
      if (facts.endTime == 0) facts.endTime = *launcher.endTime;
    }
  }
  for (const format::CallInFlight& call : header.inFlight) {
    if (call.thread != 0) {
      facts.callsInFlight.emplace_back(call.name, strnlen(call.name, sizeof call.name));
    }
  }
  return facts;
}

void addUnrecordedChildren(const Dump& dump, std::vector<ProcessFacts>& processes) {
  for (const LauncherRecord& launcher : dump.launchers) {
    const bool isListed = std::ranges::any_of(processes, [&](const ProcessFacts& process) {
      return process.host == launcher.host && process.pid == launcher.jobPid &&
             (!launcher.endTime || process.exitCode || process.signal);
    });
    if (isListed) continue;
    // A rank that failed before it called CUDA is known only to its launcher.
    const bool hasRecorded = std::ranges::any_of(processes, [&](const ProcessFacts& process) {
      return process.host == launcher.host && process.launcherPid == launcher.pid;
    });
    processes.push_back(
        {.host = launcher.host,
         .pid = launcher.jobPid,
         .rank = hasRecorded || dump.launchers.size() == 1 ? std::nullopt : numberIn(launcher.rank),
         .program = launcher.command.empty() ? "" : launcher.command.front(),
         .exitCode = launcher.exitCode,
         .signal = launcher.signal,
         .isRunning = isRunning(launcher),
         .diedOfSignal = launcher.signal.has_value(),
         .launcherPid = launcher.pid,
         .endTime = launcher.endTime.value_or(0)});
  }
}

bool isJobRunning(const Dump& dump) { return std::ranges::any_of(dump.launchers, isRunning); }

Ending findEnding(const Dump& dump, const std::vector<ProcessFacts>& processes) {
  using State = Ending::State;
  const LauncherRecord* first = nullptr;
  if (std::ranges::count(dump.notes, kStoppedByFitNote, &Note::kind) != 0)
    return {.state = State::Succeeded, .wasStoppedByFit = true};
  for (const LauncherRecord& launcher : dump.launchers) {
    if (hasFailed(launcher) && (first == nullptr || launcher.endTime < first->endTime)) {
      first = &launcher;
    }
  }
  if (first != nullptr) {
    return {.state = State::Failed,
            .exitCode = first->exitCode,
            .signal = first->signal,
            .stopRequest = first->stopRequest,
            .wasLauncherKilled = first->wasLauncherKilled,
            .hostRanOutOfMemory = first->hostRanOutOfMemory,
            .time = first->endTime.value_or(0)};
  }
  if (dump.launchers.empty()) return endingOfProcesses(processes);
  if (std::ranges::all_of(dump.launchers,
                          [](const auto& launcher) { return launcher.exitCode == 0; })) {
    return {State::Succeeded, 0};
  }
  if (std::ranges::any_of(dump.launchers, isRunning)) return {State::Running};

  // A launcher here that is gone without a word was killed, and took its job along. One on another
  // host may be running still.
  const bool isLocal = std::ranges::any_of(dump.launchers, [](const LauncherRecord& launcher) {
    return !launcher.endTime && launcher.host == hostName();
  });
  return isLocal ? Ending{.state = State::Failed, .wasLauncherKilled = true} : Ending{};
}

}  // namespace cuwhy
