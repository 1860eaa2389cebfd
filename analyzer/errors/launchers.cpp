#include "errors/launchers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <string_view>
#include <vector>

#include "base/text_lines.h"
#include "common/size.h"
#include "facts/framework.h"

namespace cuwhy {
namespace {

struct SignalWords {
  int signal;
  std::string_view name;
  std::string_view description;
};

constexpr std::array kSignalWords = std::to_array<SignalWords>({
    {SIGKILL, "SIGKILL", "Killed"},
    {SIGSEGV, "SIGSEGV", "Segmentation fault"},
    {SIGBUS, "SIGBUS", "Bus error"},
    {SIGABRT, "SIGABRT", "Aborted"},
    {SIGILL, "SIGILL", "Illegal instruction"},
    {SIGFPE, "SIGFPE", "Floating point exception"},
    {SIGTERM, "SIGTERM", "Terminated"},
    {SIGINT, "SIGINT", "Interrupt"},
    {SIGHUP, "SIGHUP", "Hangup"},
});

// A signal's number, name or description follows each of these.
constexpr std::array kBeforeSignal{
    "with signal",   "by signal",          "on signal",           "got signal",
    "caught signal", "traceback : Signal", "died with <Signals.", "terminated: signal",
    "workers are {", "Fatal Python error", "code=killed, status"};

// And an exit code follows these.
constexpr std::array kBeforeExitCode{"exit code", "return code", "exit status", "exited with code",
                                     "exited with status"};

constexpr int kLastSignal = 31;

// From the text as it was written, since the next line may begin with a digit too.
std::optional<int64_t> integerAtStart(const SearchText& text) {
  std::string_view words = text.part(0, 24).text();
  words.remove_prefix(std::min(words.find_first_not_of(":= \n"), words.size()));
  int64_t value = 0;
  const bool isRead =
      std::from_chars(words.data(), words.data() + words.size(), value).ec == std::errc{};
  return isRead ? std::optional(value) : std::nullopt;
}

std::optional<int> signalAtStart(const SearchText& text) {
  if (const auto number = integerAtStart(text); number > 0 && number <= kLastSignal)
    return static_cast<int>(*number);
  const SearchText words = text.part(text.startsWith(":") ? 1 : 0);
  for (const SignalWords& each : kSignalWords) {
    if (words.startsWith(each.name) || words.startsWith(each.description)) return each.signal;
  }
  return std::nullopt;
}

// Python gives signal N as -N, and a shell as 128 + N. A launcher that exits with -N gives 256 - N.
std::optional<int> signalOfExitCode(int64_t code) {
  for (const SignalWords& each : kSignalWords) {
    // Programs also exit with -1 and -2 by themselves.
    const bool isNegated =
        each.signal > SIGINT && (code == -each.signal || code == 256 - each.signal);
    if (isNegated || code == 128 + each.signal) return each.signal;
  }
  return std::nullopt;
}

// A shell prints the description alone, or after the process's id. So does srun, after the task's.
bool isShellsReport(const SearchText& text, const SignalWords& words) {
  std::string_view line = text.part(0, 80).text();
  line = withoutTrailingSpace(line.substr(0, line.find('\n')));
  if (!line.starts_with(words.description)) return false;
  const std::string_view rest = line.substr(words.description.size());
  if (rest.starts_with(" (core dumped)") || words.signal == SIGSEGV || words.signal == SIGBUS)
    return true;
  const std::string_view lead = withoutTrailingSpace(text.lineSoFar());
  const bool followsId = !lead.empty() && isDigit(lead.back()) && contains(lead, ": line ");
  return words.signal == SIGKILL && (rest.empty() || rest.starts_with("  ") || followsId);
}

std::vector<ReportedEnd> findAllReportedEnds(const SearchText& text) {
  constexpr size_t kMostOfEach = 100;
  std::vector<ReportedEnd> ends;
  const auto lastPlacesOf = [&](std::string_view phrase) {
    std::vector<size_t> places = text.placesOf(phrase);
    places.erase(places.begin(),
                 places.begin() + static_cast<ptrdiff_t>(minusOrZero(places.size(), kMostOfEach)));
    return places;
  };
  for (const char* phrase : kBeforeSignal) {
    for (const size_t place : lastPlacesOf(phrase)) {
      if (const auto signal = signalAtStart(text.part(place).after(phrase)))
        ends.push_back({place, signal});
    }
  }
  for (const char* phrase : kBeforeExitCode) {
    for (const size_t place : lastPlacesOf(phrase)) {
      const int64_t code = integerAtStart(text.part(place).after(phrase)).value_or(0);
      const auto signal = signalOfExitCode(code);
      if (code != 0)
        ends.push_back(
            {place, signal, signal ? std::nullopt : std::optional(static_cast<int>(code))});
    }
  }
  for (const SignalWords& words : kSignalWords) {
    for (const size_t place : lastPlacesOf(words.description)) {
      if (isShellsReport(text.part(place), words)) ends.push_back({place, words.signal});
    }
  }
  for (const auto& [phrase, signal] :
       std::initializer_list<std::pair<const char*, int>>{{"zsh: killed", SIGKILL},
                                                          {"DUE TO TIME LIMIT", SIGTERM},
                                                          {"DUE TO PREEMPTION", SIGTERM},
                                                          {"kernel appears to have died", 0},
                                                          {"Kernel crashed while executing", 0}}) {
    for (const size_t place : lastPlacesOf(phrase))
      ends.push_back({place, signal != 0 ? std::optional(signal) : std::nullopt});
  }
  std::ranges::stable_sort(ends, {}, &ReportedEnd::place);
  return ends;
}

constexpr std::array kLauncherMessages{
    // subprocess, multiprocessing, joblib and datasets.
    ofChild("CalledProcessError"),
    ofChild("BrokenProcessPool"),
    ofChild("TerminatedWorkerError"),
    ofChild("subprocesses has abruptly died"),
    // PyTorch.
    ofChild("ChildFailedError"),
    ofChild("SignalException"),
    ofChild("ProcessExitedException"),
    ofChild("ProcessRaisedException"),
    ofChild("terminated with signal"),
    ofChild("terminated with exit code"),
    ofChild("is killed by signal"),
    ofChild(") exited unexpectedly"),
    // Ray.
    ofChild("RayActorError"),
    ofChild("ActorDiedError"),
    ofChild("ActorUnavailableError"),
    ofChild("WorkerCrashedError"),
};

}  // namespace

bool readChildsEnd(const SearchText& text, const SearchText& /*around*/, ErrorReport& report) {
  if (const auto end = findReportedEnd(text.part(0, 2000)); end && !report.host.signal) {
    report.host.signal = end->signal;
    report.host.exitCode = end->exitCode;
  }
  return true;
}

std::span<const MessageForm> launcherMessages() { return kLauncherMessages; }

std::optional<ReportedEnd> findReportedEnd(const SearchText& text) {
  constexpr std::string_view kRootCause = "Root Cause (first observed failure):";
  const std::vector<ReportedEnd> ends = findAllReportedEnds(text);
  if (ends.empty()) return std::nullopt;
  // torchrun's summary lists the ranks that it stopped before the one that failed.
  const auto roots = text.placesOf(kRootCause);
  const auto root = std::ranges::find_if(
      ends, [&](const ReportedEnd& end) { return !roots.empty() && end.place > roots.back(); });
  ReportedEnd first = ends.front();
  if (root != ends.end()) {
    first = *root;
    const auto rank =
        integerAtStart(text.part(roots.back(), root->place).after("rank :").part(0, 8));
    if (rank >= 0 && rank < 1'000'000) first.rank = static_cast<int>(*rank);
  }
  if (first.signal) return first;
  // The others exit with an error when one is killed, and may be noticed first.
  for (ReportedEnd end : ends) {
    end.isFirst = !first.exitCode;
    if (end.signal == SIGKILL || end.signal == SIGSEGV || end.signal == SIGBUS) return end;
  }
  return first;
}

bool waitsForChild(const Stack& stack, const Messages& messages) {
  constexpr std::array kFiles{"/subprocess.py",
                              "/multiprocessing/pool.py",
                              "/concurrent/futures/_base.py",
                              "/torch/multiprocessing/spawn.py",
                              "/torch/distributed/launch",
                              "/torch/distributed/run.py",
                              "/torch/distributed/elastic/multiprocessing/",
                              "/accelerate/commands/",
                              "/accelerate/launchers.py",
                              "/deepspeed/launcher/",
                              "/ray/_private/worker.py",
                              "/ray/worker.py"};
  // For a traceback that was cut short.
  constexpr std::array kCalls{"subprocess.run(", "subprocess.check_",      "check_call(",
                              "mp.spawn(",       "multiprocessing.spawn(", "ray.get("};
  if (stack.empty()) return false;
  const Frame& frame = stack.front();
  const auto hasSuchCode = [&](const Framework* framework) {
    return framework->hasCode(Code::WaitsForChild, frame.file, frame.function);
  };
  return std::ranges::any_of(messages.frameworks, hasSuchCode) ||
         std::ranges::any_of(kFiles,
                             [&](const char* file) { return contains(frame.file, file); }) ||
         std::ranges::any_of(kCalls,
                             [&](const char* call) { return contains(frame.source, call); });
}

}  // namespace cuwhy
