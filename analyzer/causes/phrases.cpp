#include "causes/phrases.h"

#include <fmt/core.h>

#include "common/visibility.h"
#include "dump/frame_text.h"

namespace cuwhy {

Text signalName(int signal) {
  constexpr std::array kNames{"HUP",  "INT",    "QUIT", "ILL",   "TRAP", "ABRT", "BUS",  "FPE",
                              "KILL", "USR1",   "SEGV", "USR2",  "PIPE", "ALRM", "TERM", "STKFLT",
                              "CHLD", "CONT",   "STOP", "TSTP",  "TTIN", "TTOU", "URG",  "XCPU",
                              "XFSZ", "VTALRM", "PROF", "WINCH", "IO",   "PWR",  "SYS"};
  const auto index = static_cast<size_t>(signal - 1);
  return index < kNames.size() ? verbatim(std::string("SIG") + kNames[index])
                               : tr("signal {number}", signal);
}

Text describeEnding(const Ending& ending) {
  if (ending.state == Ending::State::Running) return tr("is still running");
  if (ending.signal) return tr("died of {signal}", signalName(*ending.signal));
  if (ending.exitCode) return tr("exited with code {code}", *ending.exitCode);
  return ending.state == Ending::State::Failed ? tr("died of a signal")
                                               : tr("left no record of its end");
}

Text describeUnseen(const Note& note) {
  const std::string& subject = note.subject;
  if (note.kind == kUnrecordedNote) return tr("could not record a process: {why}", subject);
  if (note.kind == kStaticNote)
    return tr("could not see into {program}: it is statically linked", subject);
  if (note.kind == kSetuidNote)
    return tr("could not see into {program}: it is setuid or has capabilities", subject);
  if (note.kind == kForeignNote)
    return tr("could not see into {program}: it is not an x86-64 program", subject);
  return tr("could not see into {program}: it was started with its environment cleared", subject);
}

Text describeResult(const FailedCall& call) {
  return call.name.empty() ? tr("A call returned {status}", call.status)
                           : tr("{call} returned {status}", call.name, call.status);
}

Text describeResult(const CallResult& call) {
  return describeResult(FailedCall{call.name, call.statusName()});
}

Text citeFailure(const Facts& facts) {
  if (facts.raised && (!facts.failure || facts.failure->call.name.empty()))
    return tr("The job said {error}", facts.exception()->headline());
  return facts.failure ? tr("{result}.", describeResult(facts.failure->call)) : Text();
}

Text describeRanks(const std::vector<int>& sorted) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < sorted.size(); first = ++last) {
    while (last + 1 < sorted.size() && sorted[last + 1] == sorted[last] + 1) ++last;
    runs.push_back(last == first ? std::to_string(sorted[first])
                                 : fmt::format("{}-{}", sorted[first], sorted[last]));
  }
  return trn(sorted.size(), "rank {numbers}", "ranks {numbers}", joinNames(runs));
}

Text nameOfProcess(const Facts& facts, size_t process, bool startsSentence) {
  const ProcessFacts& named = facts.processes[process];
  if (!named.workerName.empty() && !named.rank)
    return tr("{worker} (process {pid} on {host})", named.workerName, named.pid, named.host);
  if (named.rank)
    return startsSentence ? tr("Rank {rank}", *named.rank) : describeRanks({*named.rank});
  return startsSentence ? tr("Process {pid}", named.pid) : tr("process {pid}", named.pid);
}

Text describeImbalance(const Imbalance& imbalance) {
  const Text ranks = describeRanks(imbalance.ranks);
  if (imbalance.usualPeak == 0)
    return tr("{ranks} peaked at {peak}, and the others allocated nothing", ranks,
              Size{imbalance.peak});
  return tr("{ranks} peaked at {peak}, {ratio:.1f} times the others' {usual}", ranks,
            Size{imbalance.peak},
            static_cast<double>(imbalance.peak) / static_cast<double>(imbalance.usualPeak),
            Size{imbalance.usualPeak});
}

Text firstFew(Texts items) {
  constexpr size_t kMost = 3;
  const size_t more = minusOrZero(items.size(), kMost);
  items.resize(items.size() - more);
  const Text shown = join(std::move(items), Separator::Comma);
  return more != 0 ? tr("{items} and {count} more", shown, more) : shown;
}

Text namesOf(const std::vector<Neighbour>& neighbours) {
  Texts names;
  for (const Neighbour& neighbour : neighbours)
    addOnce(names,
            neighbour.name.empty() ? tr("process {pid}", neighbour.pid) : verbatim(neighbour.name));
  return firstFew(std::move(names));
}

Text describeCrossing(const Facts& facts) {
  const CapCrossing& crossing = *facts.crossing;
  const Text event =
      tr("The {cap} cap on GPU {device} was first crossed {seconds:.1f} s into the run, when "
         "{holder} held {held} and {taker} took {request} more",
         Size{crossing.cap.bytes}, crossing.device,
         static_cast<double>(minusOrZero(crossing.time, facts.startTime)) / 1e9,
         crossing.cap.group.empty() ? tr("the job") : tr("the group"), Size{crossing.heldBytes},
         facts.processes.size() > 1 ? nameOfProcess(facts, crossing.process, false) : tr("it"),
         Size{crossing.requestedBytes});
  const Text line = describeLine(crossing.stack, facts);
  return line.empty() ? tr("{result}.", event) : tr("{event}, at {line}", event, line);
}

Text placeOf(const Stack& stack, const Facts& facts) {
  const Frame* lead = leadingFrame(stack);
  if (lead == nullptr) return {};
  Frame frame = *lead;
  if (!frame.file.empty()) frame.function.clear();
  return verbatim(describeFrame(frame, facts.directory));
}

Text describeLine(const Stack& stack, const Facts& facts) {
  const Frame* lead = leadingFrame(stack);
  return join({placeOf(stack, facts),
               verbatim(lead == nullptr || lead->source.empty() ? "" : ": " + lead->source)},
              Separator::None);
}

Text orFailedLine(Text place) {
  return place.empty() ? tr("the line that failed") : std::move(place);
}

Text placeOfFailure(const Facts& facts) {
  return orFailedLine(placeOf(facts.failure->stack, facts));
}

uint64_t survivedCount(const Facts& facts) {
  uint64_t count = 0;
  for (const Survived& survived : facts.survived) count += survived.count;
  return count;
}

Texts describeSurvived(const Facts& facts) {
  constexpr size_t kMost = 3;
  std::map<std::pair<std::string, std::string>, uint64_t> counts;
  for (const Survived& survived : facts.survived)
    counts[{survived.call, survived.status}] += survived.count;
  Texts described;
  for (const auto& [result, count] : counts) {
    if (described.size() == kMost) break;
    described.push_back(trn(count, "{call} returned {status} once, and the job got past it.",
                            "{call} returned {status} {n} times, and the job got past it.",
                            result.first, result.second));
  }
  return described;
}

Fix runWithBlockingLaunches() {
  return {
      tr("Run with CUDA_LAUNCH_BLOCKING=1, and watch nvidia-smi to see whether the GPU is full.")};
}

}  // namespace cuwhy
