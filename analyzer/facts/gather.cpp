// The first pass finds the failures and how each process ended. A second finds the peak, and the
// live blocks at the failure. If there is none, a third stops at the peak.
#include "facts/gather.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/file.h"
#include "common/folders.h"
#include "common/size.h"
#include "facts/endings.h"
#include "facts/exceptions.h"
#include "facts/failure_tracker.h"
#include "facts/snapshot.h"
#include "facts/statuses.h"
#include "read/debug_info.h"
#include "read/ownership.h"
#include "simulator/variables.h"

namespace cuwhy {
namespace {

struct ProcessStory {
  FailureTracker failures;
  uint64_t lastEventTime = 0;
  bool hasGap = false;
  std::optional<format::Origin> lastBackwardError;
  uint64_t backwardErrorTime = 0;
};

template <class T>
void addOnce(std::vector<T>& list, const T& value) {
  if (std::ranges::find(list, value) == list.end()) list.push_back(value);
}

std::string clockTime(uint64_t nanoseconds) {
  return timeStamp(static_cast<std::time_t>(nanoseconds / 1'000'000'000));
}

void addInventory(const Definitions& definitions, Facts& facts) {
  for (const Library& library : definitions.libraries) {
    // A shared runtime is seen twice: by its lookups, and with its exact version.
    const auto isExact = [&](const Library& other) {
      return other.name == "cudart" && other.path == library.path;
    };
    if (library.name == "embedded cudart" && std::ranges::any_of(definitions.libraries, isExact))
      continue;
    addOnce(facts.libraries, library);
    facts.coverage.cublas = facts.coverage.cublas || library.name.starts_with("cublas");
  }
  for (const auto& module : definitions.everyModule) {
    if (!isNvidiaLibrary(*module) ||
        std::ranges::count(facts.libraries, module->path, &Library::path) != 0) {
      continue;
    }
    const std::string_view file = module->soname.empty() ? baseName(module->path) : module->soname;
    facts.libraries.push_back({std::string(file.substr(3, file.find('.') - 3)), "", module->path});
  }
  for (const auto& [ordinal, gpu] : definitions.gpus) {
    const auto isSame = [&](const Gpu& other) {
      return other.uuid == gpu.uuid && other.busId == gpu.busId;
    };
    if (std::ranges::none_of(facts.gpus, isSame)) facts.gpus.push_back(gpu);
  }
}

int majorOf(const Library& library) {
  const size_t digits = library.version.find_first_of("0123456789");
  return digits == std::string::npos
             ? 0
             : static_cast<int>(std::strtol(&library.version[digits], nullptr, 10));
}

void compareVersions(Facts& facts) {
  const auto driver = std::ranges::find(facts.libraries, "driver", &Library::name);
  if (driver == facts.libraries.end() || majorOf(*driver) == 0 || facts.peak) return;
  for (const Library& runtime : facts.libraries) {
    if (runtime.name.ends_with("cudart") && majorOf(runtime) > majorOf(*driver)) {
      facts.runtimeAndOlderDriver = {runtime, *driver};
    }
  }
}

void addGaps(const ProcessReader& process, const ProcessStory& story, Facts& facts) {
  const format::RingHeader& header = process.header();
  facts.gaps.insert(facts.gaps.end(), process.damage().begin(), process.damage().end());
  if (header.lossTime != 0) {
    facts.gaps.push_back(
        fmt::format("The record of process {} is incomplete from {} on ({}); its last events and "
                    "live blocks were kept.",
                    header.file.pid, clockTime(header.lossTime), std::strerror(header.lossErrno)));
  } else if (story.hasGap && process.damage().empty()) {
    facts.gaps.push_back(fmt::format(
        "Process {} passed --max-log, so the middle of its run is kept only in outline.",
        header.file.pid));
  }
  if (story.hasGap && header.summaryLossTime != 0) {
    facts.gaps.push_back(fmt::format(
        "Process {} had no room for all its live blocks from {} on, so its figures may be too low.",
        header.file.pid, clockTime(header.summaryLossTime)));
  }
}

// The first of the processes that did not end well to have stopped at a failure.
std::optional<size_t> findFailedProcess(const Facts& facts,
                                        const std::vector<ProcessStory>& stories) {
  std::optional<size_t> first;
  if (facts.ending.state == Ending::State::Succeeded) return first;
  for (size_t i = 0; i < stories.size(); ++i) {
    const FailureSite* site = stories[i].failures.decisive();
    if (site == nullptr || facts.processes[i].exitCode == 0) continue;
    if (!first || site->last.time < stories[*first].failures.decisive()->last.time) first = i;
  }
  return first;
}

Failure describeFailure(size_t process, const FailureTracker& tracker,
                        const Definitions& definitions, Symbols& symbols) {
  const FailureSite& site = *tracker.decisive();
  Failure failure{isSticky(site.first) ? site.first : site.last, site.inner, process};
  const RecordedCall* refusal = failure.refusal();
  failure.requested = requestedBytes(refusal != nullptr ? *refusal : failure.call);
  failure.stack = symbols.stackOf(definitions, failure.call.origin);
  failure.tensor = failure.call.shape;
  failure.isTensorRefusal = failure.call.api == format::Api::Framework;
  // The call that a report names is the driver's, where the driver was asked.
  if (failure.isTensorRefusal && failure.inner) {
    failure.call = *std::exchange(failure.inner, std::nullopt);
    if (!failure.requested) failure.requested = requestedBytes(failure.call);
  }
  for (const std::string& kernel : failure.call.lastKernels)
    failure.lastKernels.push_back(demangle(kernel));
  for (const auto& [key, other] : tracker.open()) {
    if (other.last.name != site.last.name || other.last.status != site.last.status) {
      addOnce(failure.otherFailures, other.last.name + " returned " + other.last.statusName());
    }
  }
  return failure;
}

void addSurvived(const std::map<FailureTracker::Key, FailureSite>& sites, bool wereLast,
                 const ProcessReader& process, Symbols& symbols, Facts& facts) {
  for (const auto& [key, site] : sites) {
    if (site.isPoolRefusal) continue;
    facts.survived.push_back({site.last.name, site.last.statusName(), site.count,
                              static_cast<int>(process.header().file.pid),
                              requestedBytes(site.last),
                              symbols.stackOf(process.definitions(), site.last.origin),
                              isOutOfMemory(site.last), wereLast});
  }
}

std::vector<uint64_t> endTimesOf(const RunReader& run, const std::vector<ProcessStory>& stories) {
  std::vector<uint64_t> times;
  for (size_t i = 0; i < stories.size(); ++i) {
    const ProcessReader& process = run.processes()[i];
    uint64_t end = std::max(stories[i].lastEventTime, process.header().exitTime);
    if (process.isRunning()) end = UINT64_MAX;
    // One that was killed left no time. It was there for what began before its last event.
    if (process.header().ending == format::Ending::Unknown) {
      for (size_t other = 0; other < stories.size(); ++other) {
        if (run.processes()[other].header().file.startTime <= stories[i].lastEventTime) {
          end = std::max(end, stories[other].lastEventTime);
        }
      }
    }
    times.push_back(end);
  }
  return times;
}

GpuPeak replay(const Dump& dump, const RunReader& whole, const std::vector<uint64_t>& endTimes,
               const std::optional<SnapshotRequest>& request, Symbols& symbols, Facts& facts) {
  RunReader run(dump);
  MemoryReplay memory(whole, endTimes);
  std::optional<Snapshot> snapshot;
  if (request) snapshot.emplace(*request, whole.processes()[request->moment.process].definitions());
  while (const auto item = run.next()) {
    if (snapshot) snapshot->watch(*item, memory);
    memory.add(*item);
  }
  if (snapshot) snapshot->finish(memory, symbols, facts);
  for (size_t i = 0; i < whole.processes().size(); ++i) {
    facts.processes[i].peak = memory.peakOf(i);
    if (memory.hasTensors(i)) facts.processes[i].peakTensors = memory.peakTensorsOf(i);
    facts.coverage.tensors = facts.coverage.tensors || memory.hasTensors(i);
  }
  return memory.peak();
}

void addExceptions(const RunReader& run, std::vector<ProcessStory>& stories, Symbols& symbols,
                   Facts& facts) {
  for (size_t i = 0; i < stories.size(); ++i) {
    ProcessFacts& process = facts.processes[i];
    if (process.exitCode == 0) continue;
    process.exception =
        describeException(run.processes()[i].definitions(), stories[i].lastBackwardError, symbols);
    if (!process.exception) continue;
    settleFailures(*process.exception, run.processes()[i].definitions(), stories[i].failures);
    const auto endOf = [&](size_t index) { return run.processes()[index].header().exitTime - 1; };
    if (facts.ending.state == Ending::State::Failed &&
        (!facts.raised || endOf(i) < endOf(*facts.raised)))
      facts.raised = i;
  }
}

// A version of PyTorch whose functions have other names is recorded only by its pool.
void noteMissingLayers(const RunReader& run, Facts& facts) {
  for (size_t i = 0; i < run.processes().size(); ++i) {
    const Definitions& definitions = run.processes()[i].definitions();
    facts.coverage.python = facts.coverage.python || !definitions.pythonFrames.empty();
    for (const auto& [layer, why] : definitions.layersOff)
      addOnce(facts.gaps, fmt::format("No {} were recorded: {}.", layer, why));
    const bool usesPool = std::ranges::any_of(definitions.nativeStacks, [&](const auto& stack) {
      return isFromPyTorchPool(definitions, {.nativeStack = stack.first});
    });
    if (usesPool && facts.processes[i].peak > 16 * kMiB && !facts.processes[i].peakTensors) {
      addOnce(facts.gaps,
              std::string(
                  "No tensors were recorded: this PyTorch lacks the functions that cuwhy hooks."));
    }
  }
}

}  // namespace

Facts gatherFacts(const Dump& dump, Symbols& symbols) {
  Facts facts{.folder = dump.folder, .gaps = dump.damage};
  for (const LauncherRecord& launcher : dump.launchers) {
    facts.command = launcher.command;
    facts.directory = launcher.directory;
    if (!launcher.simulatedGpu.empty()) facts.simulatedGpu = launcher.simulatedGpu;
  }
  for (const Note& note : dump.notes) {
    if (note.kind == sim::kMissingNote) {
      facts.missingCalls.push_back(note.subject);
    } else {
      facts.unseen.push_back(note);
    }
  }

  RunReader run(dump);
  std::vector<ProcessStory> stories(run.processes().size());
  while (const auto item = run.next()) {
    ProcessStory& story = stories[item->process];
    story.failures.add(item->event, run.processes()[item->process]);
    story.lastEventTime = item->event.time;
    if (item->event.record.header.type == format::RecordType::BackwardError) {
      story.lastBackwardError = item->event.record.as<format::BackwardError>().origin;
      story.backwardErrorTime = item->event.time;
    }
    story.hasGap = story.hasGap || item->event.source == Event::Source::Gap;
  }
  for (size_t i = 0; i < stories.size(); ++i) {
    const ProcessReader& process = run.processes()[i];
    stories[i].failures.finish(process);
    symbols.learn(process.definitions());
    facts.processes.push_back(describeProcess(process, dump));
    addInventory(process.definitions(), facts);
    addGaps(process, stories[i], facts);
  }
  facts.coverage.driver = !stories.empty();
  addUnrecordedChildren(dump, facts.processes);
  facts.ending = findEnding(dump, facts.processes);

  addExceptions(run, stories, symbols, facts);
  const auto failed = findFailedProcess(facts, stories);
  for (size_t i = 0; i < stories.size(); ++i) {
    addSurvived(stories[i].failures.survived(), false, run.processes()[i], symbols, facts);
    if (facts.ending.state == Ending::State::Succeeded || facts.processes[i].exitCode == 0) {
      addSurvived(stories[i].failures.open(), true, run.processes()[i], symbols, facts);
    }
  }

  std::optional<SnapshotRequest> request;
  if (failed) {
    const FailureTracker& tracker = stories[*failed].failures;
    const FailureSite& site = *tracker.decisive();
    const Failure& failure = facts.failure.emplace(
        describeFailure(*failed, tracker, run.processes()[*failed].definitions(), symbols));
    const RecordedCall& call = failure.isTensorRefusal        ? site.last
                               : failure.refusal() != nullptr ? *failure.refusal()
                                                              : failure.call;
    if (!site.isLastInGap)
      request = {{*failed, std::max(call.device, 0), call.time}, call.detail, call.origin};
    facts.raised = facts.processes[*failed].exception ? failed : std::nullopt;
  } else if (facts.raised && facts.exception()->backwardOrigin) {
    request = {{*facts.raised, 0, stories[*facts.raised].backwardErrorTime},
               {},
               facts.exception()->backwardOrigin};
  }
  const auto endTimes = endTimesOf(run, stories);
  const GpuPeak peak = replay(dump, run, endTimes, request, symbols, facts);
  if (peak.bytes != 0) {
    const Definitions& definitions = run.processes()[peak.moment.process].definitions();
    facts.peak = {peak.moment.device, peak.bytes, totalBytesOf(definitions, peak.moment.device)};
    if (!failed && !request) {
      Moment shown = peak.moment;
      if (peak.isInGap) {
        shown.time = stories[shown.process].lastEventTime;
        facts.gaps.emplace_back(
            "The peak fell among the dropped events, so the holders are those at the end.");
      }
      replay(dump, run, endTimes, SnapshotRequest{shown}, symbols, facts);
    }
  }
  noteMissingLayers(run, facts);
  compareVersions(facts);
  return facts;
}

}  // namespace cuwhy
