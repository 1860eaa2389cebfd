#include "causes/phrases.h"

#include <fmt/core.h>

#include <array>
#include <csignal>

#include "common/visibility.h"

namespace cuwhy {

std::string signalName(int signal) {
  constexpr std::array kNames{"HUP",  "INT",    "QUIT", "ILL",   "TRAP", "ABRT", "BUS",  "FPE",
                              "KILL", "USR1",   "SEGV", "USR2",  "PIPE", "ALRM", "TERM", "STKFLT",
                              "CHLD", "CONT",   "STOP", "TSTP",  "TTIN", "TTOU", "URG",  "XCPU",
                              "XFSZ", "VTALRM", "PROF", "WINCH", "IO",   "PWR",  "SYS"};
  const auto index = static_cast<size_t>(signal - 1);
  return index < kNames.size() ? std::string("SIG") + kNames[index]
                               : fmt::format("signal {}", signal);
}

std::string describeEnding(const Ending& ending) {
  if (ending.state == Ending::State::Running) return "is still running";
  if (ending.signal) return "died of " + signalName(*ending.signal);
  if (ending.exitCode) return fmt::format("exited with code {}", *ending.exitCode);
  return ending.state == Ending::State::Failed ? "died of a signal" : "left no record of its end";
}

std::string describeUnseen(const Note& note) {
  if (note.kind == kUnrecordedNote) return "could not record a process: " + note.subject;
  const char* why = note.kind == kStaticNote    ? "it is statically linked"
                    : note.kind == kSetuidNote  ? "it is setuid or has capabilities"
                    : note.kind == kForeignNote ? "it is not an x86-64 program"
                                                : "it was started with its environment cleared";
  return fmt::format("could not see into {}: {}", note.subject, why);
}

std::string describeResult(const RecordedCall& call) {
  return call.name + " returned " + call.statusName();
}

std::string countOf(uint64_t count, const std::string& noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : noun.ends_with('s') ? "es" : "s");
}

uint64_t survivedCount(const Facts& facts) {
  uint64_t count = 0;
  for (const Survived& survived : facts.survived) count += survived.count;
  return count;
}

std::vector<std::string> describeSurvived(const Facts& facts) {
  constexpr size_t kMost = 3;
  std::map<std::string, uint64_t> counts;
  for (const Survived& survived : facts.survived) {
    counts[survived.call + " returned " + survived.status] += survived.count;
  }
  std::vector<std::string> sentences;
  for (const auto& [result, count] : counts) {
    if (sentences.size() == kMost) break;
    sentences.push_back(fmt::format("{} {}, and the job got past it.", result,
                                    count == 1 ? "once" : countOf(count, "time")));
  }
  return sentences;
}

}  // namespace cuwhy
