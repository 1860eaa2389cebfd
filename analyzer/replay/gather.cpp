// A quick pass finds the failures and how each process ended. A second finds the peak, follows the
// job's loops, and takes the live blocks at the failure. With no failure, a third stops at the
// peak.
#include "replay/gather.h"

#include <algorithm>
#include <utility>

#include "base/input_error.h"
#include "base/progress.h"
#include "common/visibility.h"
#include "dump/debug_info.h"
#include "facts/statuses.h"
#include "replay/coverage.h"
#include "replay/endings.h"
#include "replay/expandable_replay.h"
#include "replay/failed_process.h"
#include "replay/failure_tracker.h"
#include "replay/gaps.h"
#include "replay/gemm_operands.h"
#include "replay/loops.h"
#include "replay/neighbours.h"
#include "replay/process_scan.h"
#include "replay/ranks.h"
#include "replay/regions.h"
#include "replay/snapshot.h"
#include "simulator/variables.h"

namespace cuwhy {
namespace {

Failure describeFailure(size_t process, const FailureTracker& tracker,
                        const Definitions& definitions, Symbols& symbols) {
  const FailureSite& site = *tracker.decisive();
  const RecordedCall& outer = isSticky(site.first) ? site.first : site.last;
  Failure failure{outer.result(), outer, site.inner, process};
  const RecordedCall* refusal = failure.refusal();
  failure.requested = requestedBytes(refusal != nullptr ? *refusal : outer);
  failure.stack = symbols.stackOf(definitions, outer.origin);
  failure.tensor = outer.shape;
  failure.isTensorRefusal = outer.api == format::Api::Framework;
  failure.label = outer.label;
  for (const Argument& figure : outer.arguments) {
    if (failure.isTensorRefusal && figure.word) failure.poolFigures[figure.name] = *figure.word;
  }
  // The call that a report names is the driver's, where the driver was asked.
  if (failure.isTensorRefusal && failure.inner) {
    failure.record = std::exchange(failure.inner, std::nullopt);
    failure.call = failure.record->result();
    if (!failure.requested) failure.requested = requestedBytes(*failure.record);
  }
  for (const std::string& kernel : failure.record->lastKernels) {
    failure.lastKernels.push_back(demangle(kernel));
  }
  for (const auto& [key, other] : tracker.open()) {
    if (other.last.name != site.last.name || other.last.status != site.last.status) {
      addOnce(failure.otherFailures, FailedCall{other.last.name, other.last.statusName()});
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

std::vector<uint64_t> endTimesOf(const Replay& replay, const std::vector<ProcessScan>& scans,
                                 const Facts& facts) {
  std::vector<uint64_t> times;
  for (size_t i = 0; i < scans.size(); ++i) {
    const ProcessReader& process = replay.processes()[i];
    uint64_t end = std::max(scans[i].lastEventTime, process.header().exitTime);
    if (process.isRunning()) end = UINT64_MAX;
    // One that was killed left no time. It was there for what began before its last event, and
    // for the other ranks.
    if (process.header().ending == format::Ending::Unknown) {
      for (size_t other = 0; other < scans.size(); ++other) {
        const auto& rank = facts.processes[other].rank;
        const bool isPeer = rank && facts.processes[i].rank && rank != facts.processes[i].rank;
        if (isPeer || replay.processes()[other].header().file.startTime <= scans[i].lastEventTime) {
          end = std::max(end, scans[other].lastEventTime);
        }
      }
    }
    times.push_back(end);
  }
  return times;
}

void addPeaks(const Replay& replay, const PeakTracker& peaks, Symbols& symbols, Facts& facts) {
  for (size_t i = 0; i < replay.processes().size(); ++i) {
    facts.processes[i].peak = peaks.peakOf(i);
    facts.processes[i].peakDevice = peaks.peakDeviceOf(i);
    if (peaks.hasTensors(i)) facts.processes[i].peakTensors = peaks.peakTensorsOf(i);
    facts.coverage.tensors = facts.coverage.tensors || peaks.hasTensors(i);
  }
  const GpuPeak& peak = peaks.peak();
  if (peak.bytes == 0) return;
  const Definitions& definitions = replay.processes()[peak.moment.process].definitions();
  const auto [bytes, device] = peaks.leastCap();
  facts.footprint = {device, bytes, totalBytesOf(definitions, device)};
  facts.peak = {peak.moment.device, peak.bytes, totalBytesOf(definitions, peak.moment.device),
                symbols.stackOf(definitions, peak.origin)};
}

void addSnapshot(Snapshot& snapshot, const Moment& moment, const Replay& replay, Symbols& symbols,
                 Facts& facts) {
  snapshot.finish(symbols, facts);
  const ProcessReader& process = replay.processes()[moment.process];
  addNeighbours(replay.dump().samples,
                {process.header().file.host, process.definitions().uuidOf(moment.device),
                 moment.time, facts.failure && facts.failure->refusal() != nullptr},
                facts);
}

// The shape of an array that the driver refused is recorded only after the refusal.
void addRefusedShape(GrownInput& grown, const Failure& failure) {
  if (!grown.shape && grown.earlierShape && failure.tensor && failure.requested == grown.bytes &&
      failure.tensor->sizes.size() == grown.earlierShape->sizes.size())
    grown.shape = failure.tensor;
}

// The second pass. Returns the peak.
GpuPeak replayMemory(Replay& replay, const std::vector<ProcessScan>& scans,
                     const std::optional<SnapshotRequest>& request, Symbols& symbols,
                     Facts& facts) {
  replay.rewind();
  PeakTracker peaks(replay, endTimesOf(replay, scans, facts));
  replay.subscribe(peaks);
  RegionTracker regions;
  if (std::ranges::any_of(scans, &ProcessScan::hasMarks)) replay.subscribe(regions);
  LoopTrackers loops;
  for (size_t process = 0; !facts.failure && process < scans.size(); ++process) {
    for (int device = 0; device < format::kMaxDevices; ++device) {
      if (!scans[process].devices[static_cast<size_t>(device)]) continue;
      const auto added = loops.try_emplace({process, device}, replay.stateOf(process), device);
      replay.subscribe(process, added.first->second);
    }
  }

  std::optional<Snapshot> snapshot;
  std::optional<RefusalTrackers> refused;
  if (request) {
    const Moment& moment = request->moment;
    replay.subscribe(moment.process, snapshot.emplace(*request, replay, peaks));
    if (facts.failure && facts.failure->isRefusal()) {
      refused.emplace(replay, moment, facts.isSimulated());
      replay.run(minusOrZero(moment.time, 1));
      refused->addFindings(*request, symbols, facts);
    }
    replay.run(moment.time);
    snapshot->take();
  }
  replay.run();
  addPeaks(replay, peaks, symbols, facts);
  facts.regions = regions.regions();
  if (!facts.failure) addFastestLeak(loops, symbols, facts);
  loops.clear();
  if (snapshot) addSnapshot(*snapshot, request->moment, replay, symbols, facts);
  if (facts.grownInput && facts.failure) addRefusedShape(*facts.grownInput, *facts.failure);
  if (facts.memory) facts.memory->isAtError = request.has_value();
  return peaks.peak();
}

// The third pass.
void replayUntilPeak(Replay& replay, const std::vector<ProcessScan>& scans, const GpuPeak& peak,
                     Symbols& symbols, Facts& facts) {
  Moment moment = peak.moment;
  const ProcessScan& scan = scans[moment.process];
  if (peak.isInGap) moment.time = scan.lastEventTime;
  replay.rewind();
  PeakTracker peaks(replay, endTimesOf(replay, scans, facts));
  Snapshot snapshot({moment}, replay, peaks);
  replay.subscribe(peaks);
  replay.subscribe(moment.process, snapshot);
  replay.run(moment.time);
  snapshot.take();
  if (scan.lastNameTime > moment.time) replay.run(scan.lastNameTime);
  addSnapshot(snapshot, moment, replay, symbols, facts);
}

void addCrossing(const Replay& replay, Symbols& symbols, Facts& facts) {
  for (size_t i = 0; i < replay.processes().size(); ++i) {
    const Definitions& definitions = replay.processes()[i].definitions();
    for (const format::CapCrossing& crossing : definitions.crossings) {
      const auto cap = definitions.caps.find(crossing.device);
      if (cap == definitions.caps.end() ||
          (facts.crossing && facts.crossing->time < crossing.header.time))
        continue;
      facts.crossing = {i,
                        crossing.device,
                        crossing.header.time,
                        crossing.requestedBytes,
                        crossing.ownBytes + crossing.othersBytes,
                        cap->second,
                        symbols.stackOf(definitions, crossing.origin)};
    }
  }
}

// Returns the moment whose memory explains it, if there is one.
std::optional<SnapshotRequest> addFailure(std::optional<size_t> failed, const Replay& replay,
                                          const std::vector<ProcessScan>& scans, Symbols& symbols,
                                          Facts& facts) {
  std::optional<SnapshotRequest> request;
  if (failed) {
    const FailureTracker& tracker = scans[*failed].failures;
    const FailureSite& site = *tracker.decisive();
    Failure& failure = facts.failure.emplace(
        describeFailure(*failed, tracker, replay.processes()[*failed].definitions(), symbols));
    failure.hasLittleAfter = scans[*failed].hasLittleAfter;
    const RecordedCall& call = failure.isTensorRefusal        ? site.last
                               : failure.refusal() != nullptr ? *failure.refusal()
                                                              : *failure.record;
    if (!site.isLastInGap) {
      request = {{*failed, std::max(call.device, 0), call.time},
                 call.detail,
                 call.origin,
                 failure.refusal() != nullptr ? failure.refusal()->capRefusal : std::nullopt,
                 failure.isRefusal(),
                 failure.isTensorRefusal};
    }
    // A graph's operators run on threads that have no Python frames.
    if (facts.raised && failure.isTensorRefusal && facts.error().lacksMemory() &&
        call.origin.pythonStack == 0 && call.origin.node == 0) {
      const Stack& raised = facts.exception()->stack;
      failure.stack.insert(failure.stack.end(), raised.begin(), raised.end());
    }
  } else if (facts.raised && (facts.error().is(ErrorKind::DuplicateGpu) ||
                              facts.error().is(ErrorKind::ServerShareTaken))) {
    request = {{*facts.raised, scans[*facts.raised].lastDevice, facts.exception()->time}, {}};
  } else if (auto failure =
                 facts.raised ? failureInWords(*facts.exception(), *facts.raised) : std::nullopt) {
    const ProcessScan& scan = scans[*facts.raised];
    const Exception& exception = *facts.exception();
    failure->call.time = exception.backwardOrigin ? scan.backwardErrorTime : exception.time;
    failure->call.device = scan.firstCall ? scan.lastDevice : format::kNoDevice;
    facts.failure = failure;
    if (scan.firstCall)
      request = {
          {*facts.raised, scan.lastDevice, failure->call.time}, {}, exception.backwardOrigin};
  } else if (facts.raised && facts.exception()->backwardOrigin) {
    request = {
        {*facts.raised, scans[*facts.raised].lastDevice, scans[*facts.raised].backwardErrorTime},
        {},
        facts.exception()->backwardOrigin};
  }
  return request;
}

void addCircumstances(const Dump& dump, Replay& replay, const std::vector<ProcessScan>& scans,
                      Symbols& symbols, Facts& facts) {
  if (facts.failure && !facts.failure->isRefusal()) addGemms(replay, symbols, facts);
  if (facts.raised && scans[*facts.raised].lastDeviceRead &&
      scans[*facts.raised].blocksSinceRead <= 8) {
    facts.lastDeviceRead = symbols.stackOf(replay.processes()[*facts.raised].definitions(),
                                           *scans[*facts.raised].lastDeviceRead);
  }
  if (!scans.empty() && scans.front().firstCall) {
    facts.firstCudaCall =
        symbols.stackOf(replay.processes().front().definitions(), *scans.front().firstCall);
  }
  std::set<std::string> uuids;
  for (const GpuSample& sample : dump.samples) {
    if (sample.host == dump.samples.front().host) uuids.insert(sample.uuid);
  }
  facts.gpusOnHost = uuids.size();
}

Facts factsOfRegion(const std::string& name, Replay& replay, const std::vector<ProcessScan>& scans,
                    Symbols& symbols, const Facts& whole) {
  const auto region = std::ranges::find(whole.regions, name, &Region::name);
  if (region == whole.regions.end()) {
    const bool hasGap =
        std::ranges::any_of(scans, [](const auto& scan) { return !scan.gaps.empty(); });
    if (!hasGap && !whole.regions.empty()) {
      throw InputError(
          tr("the run has no region or snapshot called '{name}'; its first is '{other}', and "
             "`cuwhy explain` lists more",
             name, whole.regions.front().name));
    }
    throw InputError(
        hasGap
            ? tr("no region or snapshot called '{name}' is on record; the run has passed --max-log",
                 name)
            : tr("the run has no region or snapshot called '{name}'", name));
  }
  Facts facts{.folder = whole.folder,
              .command = whole.command,
              .directory = whole.directory,
              .simulatedGpu = whole.simulatedGpu,
              .processes = whole.processes};
  facts.coverage = whole.coverage;
  facts.regions = {*region};
  replayUntilPeak(replay, scans, {.moment = {region->process, region->device, region->time}},
                  symbols, facts);
  return facts;
}

}  // namespace

Facts gatherFacts(const Dump& dump, Symbols& symbols, const std::string& region) {
  Facts facts{.folder = dump.folder, .gaps = dump.damage};
  for (const LauncherRecord& launcher : dump.launchers) {
    facts.command = launcher.command;
    facts.directory = launcher.directory;
    if (!launcher.simulatedGpu.empty()) facts.simulatedGpu = launcher.simulatedGpu;
  }
  for (const Note& note : dump.notes) {
    if (note.kind == sim::kMissingNote) {
      facts.missingCalls.push_back(note.subject);
    } else if (note.kind == kSilentRuntimeNote) {
      facts.hasSilentRuntime = true;
    } else if (note.kind == kRescuedNote) {
      facts.gaps.insert(facts.gaps.begin(), verbatim(note.subject));
    } else if (note.kind != kStoppedByFitNote && note.kind != kWarnedNote &&
               note.kind != sim::kInventedNote) {
      facts.unseen.push_back(note);
    }
  }

  Progress::expect(2 * dump.bytes);
  Replay replay(dump);
  std::vector<ProcessScan> scans(replay.processes().size());
  for (size_t i = 0; i < scans.size(); ++i) replay.subscribe(i, scans[i]);
  replay.scan();
  for (size_t i = 0; i < scans.size(); ++i) {
    const ProcessReader& process = replay.processes()[i];
    scans[i].lastEventTime = replay.stateOf(i).time;
    scans[i].failures.finish(process);
    symbols.learn(process.definitions());
    facts.processes.push_back(describeProcess(process, dump));
    addInventory(process.definitions(), facts);
    // A process may be on record only for its exception.
    const Definitions& definitions = process.definitions();
    const bool isOnRecord = process.hasRing() && !definitions.exception;
    facts.coverage.driver =
        facts.coverage.driver || isOnRecord || scans[i].firstCall || !definitions.libraries.empty();
  }
  facts.coverage.nvml = !dump.samples.empty();
  if (!scans.empty()) facts.startTime = replay.processes().front().header().file.startTime;
  if (!dump.launchers.empty()) facts.startTime = dump.launchers.front().startTime;
  addUnrecordedChildren(dump, facts.processes);
  facts.ending = findEnding(dump, facts.processes);

  addExceptions(replay, scans, symbols, facts);
  const auto failed = findFailedProcess(facts, scans);
  if (facts.ending.state == Ending::State::Failed || failed) {
    facts.firstToFail = failed ? failed : findFirstToEnd(facts.processes);
    if (facts.firstToFail && facts.processes[*facts.firstToFail].exception)
      facts.raised = facts.firstToFail;
  }
  for (size_t i = 0; i < scans.size(); ++i) {
    addSurvived(scans[i].failures.survived(), false, replay.processes()[i], symbols, facts);
    if (facts.ending.state == Ending::State::Succeeded ||
        (facts.processes[i].exitCode == 0 && !facts.processes[i].hasFailedCall)) {
      addSurvived(scans[i].failures.open(), true, replay.processes()[i], symbols, facts);
    }
  }

  const auto request = addFailure(failed, replay, scans, symbols, facts);
  const GpuPeak peak = replayMemory(replay, scans, request, symbols, facts);
  if (!region.empty()) return factsOfRegion(region, replay, scans, symbols, facts);
  settleFirstPhase(facts);
  addExpandableReplay(replay, facts);
  const bool showsPeak = peak.bytes != 0 && !failed && !request;
  if (showsPeak) replayUntilPeak(replay, scans, peak, symbols, facts);
  if (facts.leak && !facts.failure)
    addLeakLimit(replay.processes()[facts.leak->process].definitions(), facts);
  for (size_t i = 0; i < scans.size(); ++i) {
    addLayerCoverage(replay.processes()[i].definitions(), facts.processes[i], facts);
  }
  addCircumstances(dump, replay, scans, symbols, facts);
  addCrossing(replay, symbols, facts);
  addGaps(replay, scans, showsPeak && peak.isInGap, symbols, facts);
  addInventedValues(dump, facts);
  facts.ranks = groupRanks(facts);
  facts.imbalance = findImbalance(facts.ranks);
  return facts;
}

}  // namespace cuwhy
