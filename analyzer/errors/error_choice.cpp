#include "errors/error_choice.h"

#include <cuda.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <csignal>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "base/text_lines.h"
#include "common/secrets.h"
#include "errors/gpu_words.h"
#include "errors/host_messages.h"
#include "errors/launchers.h"
#include "errors/parse_error.h"
#include "errors/traceback.h"
#include "facts/framework.h"

namespace cuwhy {
namespace {

using ErrorOrigin = ChosenError::Origin;
// The latest first.
using Marks = std::vector<ChosenError>;

// A log may repeat a message without end.
constexpr size_t kMostPlacesRead = 400;
// Rows up to this weight say little more than that a library failed.
constexpr int kHeaviestVagueRow = 3;

ErrorReport kindsOfWords(std::string words, const Messages& messages) {
  ErrorReport report;
  addKinds({.message = std::move(words)}, messages, true, report);
  return report;
}

bool speaksOfGpu(const ErrorReport& report) {
  return report.is(ErrorKind::NamesGpu) || report.is(ErrorKind::GpuError) ||
         report.is(ErrorKind::OutOfMemory);
}

// A line such as "KeyError: 'labels'".
struct RaisedException {
  size_t place = 0;
  std::string type;
  ErrorOrigin origin = ErrorOrigin::Own;
  bool namesGpu = false;

  // No library raises these for a failure on the GPU.
  bool isPlainMistake() const {
    constexpr std::array kTypes{"AttributeError",  "FileNotFoundError", "IndexError",
                                "JSONDecodeError", "KeyError",          "ModuleNotFoundError",
                                "NameError",       "PermissionError",   "SyntaxError",
                                "TypeError",       "UnicodeDecodeError"};
    return std::ranges::count(kTypes, type) != 0;
  }
  // Libraries wrap any failure in these.
  bool isGeneric() const {
    return type == "RuntimeError" || type == "AssertionError" || type == "Exception" ||
           type == "OSError" || type.starts_with("Dist");
  }
};

// The name that ends with `ending` at the start of the text. Empty unless it is being raised.
std::string raisedTypeAt(const SearchText& text, std::string_view ending) {
  const std::string_view words = text.part(0, ending.size() + 1).text();
  if (!words.starts_with(ending)) return "";
  const std::string_view lead = text.lineSoFar();
  const auto isInName = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  const auto length =
      static_cast<size_t>(std::find_if_not(lead.rbegin(), lead.rend(), isInName) - lead.rbegin());
  const std::string type = std::string(lead.substr(lead.size() - length)) + std::string(ending);
  const std::string_view before = lead.substr(0, lead.size() - length);
  const std::string_view rest = withoutLeadingSpace(words.substr(ending.size()));
  const bool isAlone = contains(words, "\n") && !contains(before, " ");
  const bool isSource = contains(before.substr(minusOrZero(before.size(), 80)), "except ");
  // "CUDA Error:" is a part of a message.
  const bool isName = length != 0 || (ending == "Exception" && before.empty());
  return isName && !isSource && (rest.starts_with(':') || isAlone) ? type : "";
}

// Python prints these and goes on.
bool isIgnoredByPython(const LogText& log, size_t place) {
  const auto headings = log.text().part(0, place).placesOf(kTracebackHeading);
  if (headings.empty() || place - headings.back() > kLongestTraceback) return false;
  const LogLine* above = log.lineBefore(headings.back());
  const std::string_view traceback = log.text().part(headings.back(), place).text();
  return above != nullptr && !contains(traceback, "Error: ") &&
         (above->text.starts_with("Exception ignored") ||
          above->text.starts_with("--- Logging error"));
}

// The latest first.
std::vector<RaisedException> findExceptions(const LogText& log, const Messages& messages) {
  constexpr size_t kMostExceptions = 40;
  std::vector<RaisedException> found;
  for (const std::string_view ending : {"Error", "Exception"}) {
    const auto places = log.text().placesOf(ending);
    for (size_t i = minusOrZero(places.size(), 10 * kMostPlacesRead); i < places.size(); ++i) {
      std::string type = raisedTypeAt(log.text().part(places[i]), ending);
      if (!type.empty()) found.push_back({places[i], std::move(type)});
    }
  }
  std::ranges::sort(found, std::greater{}, &RaisedException::place);
  found.resize(std::min(found.size(), kMostExceptions));
  std::erase_if(found,
                [&](const RaisedException& each) { return isIgnoredByPython(log, each.place); });
  for (RaisedException& each : found) {
    const ErrorReport words = kindsOfWords(log.wordsAt(each.place), messages);
    each.namesGpu = speaksOfGpu(words);
    each.origin = words.is(ErrorKind::ChildEnded) ? ErrorOrigin::Launcher
                  : words.is(ErrorKind::PeerGone) ? ErrorOrigin::Peer
                                                  : ErrorOrigin::Own;
  }
  return found;
}

bool isTimeout(const ChosenError& mark) {
  return mark.form != nullptr && mark.form->kind == ErrorKind::CollectiveTimeout;
}

bool isRefusalOfMemory(const ChosenError& mark) {
  return mark.report.status == CUDA_ERROR_OUT_OF_MEMORY || isOfHost(mark.form->kind);
}

bool followsFromPeer(const LogText& log, const ChosenError& mark, const Messages& messages) {
  constexpr size_t kLongestNcclMessage = 500;
  if (isTimeout(mark)) return true;
  if (mark.report.weight > kHeaviestVagueRow || isRefusalOfMemory(mark)) return false;
  // NCCL gives its reason a few lines below.
  std::string words = log.wordsAt(mark.place);
  if (!contains(squeezed(words), "nccl")) return false;
  words += log.text()
               .part(mark.place, mark.place + kLongestNcclMessage)
               .before(kTracebackHeading)
               .text();
  return kindsOfWords(std::move(words), messages).is(ErrorKind::PeerGone);
}

Marks findMarks(const LogText& log, const Messages& messages) {
  Marks marks;
  for (const MessageForm& form : messages.forms) {
    if (form.weight == 0) continue;
    const auto places = log.text().placesOf(form.phrase);
    for (size_t i = minusOrZero(places.size(), kMostPlacesRead); i < places.size(); ++i) {
      if (auto report = readMessageAt(form, log.text(), places[i], messages))
        marks.push_back({places[i], &form, std::move(*report)});
    }
  }
  std::ranges::stable_sort(marks, std::greater{}, &ChosenError::place);
  for (ChosenError& mark : marks) {
    mark.rank = log.lineAt(mark.place).rank;
    if (followsFromPeer(log, mark, messages)) mark.origin = ErrorOrigin::Peer;
  }
  return marks;
}

bool hasFrameworksWords(std::string line, std::vector<std::string_view> Framework::* list,
                        const Messages& messages) {
  const SearchText text(std::move(line));
  return std::ranges::any_of(messages.frameworks, [&](const Framework* framework) {
    return std::ranges::any_of(framework->*list,
                               [&](std::string_view words) { return text.has(words); });
  });
}

bool isStartUpNoise(const LogText& log, size_t place, const Messages& messages) {
  return hasFrameworksWords(log.wordsAt(place), &Framework::startUpNoise, messages);
}

bool isInWarning(const LogText& log, size_t place, const Messages& messages) {
  const LogLine& line = log.lineAt(place);
  const std::string_view words = withoutLeadingSpace(line.text).substr(0, 400);
  // Some collectors call every line of the standard error a warning.
  if (startsWithException(words)) return false;
  const LogLine* above = log.lineBefore(place);
  const bool hasLevel = words.starts_with("W ") || words.starts_with("I ") ||
                        words.starts_with("W0000 ") || words.starts_with("[W") ||
                        contains(words, "WARNING") || contains(words, "level=WARN");
  return line.isWarning || hasLevel || contains(words, "Warning:") || contains(words, "warning:") ||
         (above != nullptr && withoutTrailingSpace(above->text).ends_with("Warning:")) ||
         hasFrameworksWords(std::string(words), &Framework::warnings, messages) ||
         isStartUpNoise(log, place, messages);
}

bool isRetried(const LogText& log, size_t place) {
  return log.text()
      .part(minusOrZero(place, 60), place + kLongestMessage)
      .before(kTracebackHeading)
      .hasAny({"retrying", "retry with", "trying again", "skipping", "falling back"});
}

// What ended a process, where the table of messages has no row for it.
struct Endings {
  std::vector<RaisedException> exceptions;
  std::optional<ReportedEnd> reported;

  const RaisedException* last(ErrorOrigin origin) const {
    const auto found = std::ranges::find(exceptions, origin, &RaisedException::origin);
    return found != exceptions.end() ? &*found : nullptr;
  }
  // The host sends these two signals when its memory runs short, with no error before them.
  bool isKilledByHost() const {
    return reported && (reported->signal == SIGKILL || reported->signal == SIGBUS);
  }
};

bool isUnrelated(const LogText& log, const RaisedException& exception, const Messages& messages) {
  constexpr size_t kLongestNestedMessage = 4000;
  if (exception.namesGpu) return false;
  if (exception.isPlainMistake() || exception.type == "ValueError") return true;
  const SearchText message =
      log.text().part(exception.place, exception.place + kLongestNestedMessage);
  return !speaksOfGpu(
      kindsOfWords(std::string(message.before(kTracebackHeading).text()), messages));
}

// Takes out the marks that the job got past. Returns the last of them that may still matter.
std::optional<size_t> dropSurvived(const LogText& log, const Endings& endings,
                                   const Messages& messages, Marks& marks) {
  const RaisedException* own = endings.last(ErrorOrigin::Own);
  if (own != nullptr && !isUnrelated(log, *own, messages)) own = nullptr;
  const bool isKilled =
      endings.reported && (endings.isKilledByHost() || endings.reported->signal == SIGTERM);
  // No warning about the set-up explains a later lack of memory or time-out.
  const auto outweighing = std::ranges::find_if(marks, [&](const ChosenError& mark) {
    return (isRefusalOfMemory(mark) || isTimeout(mark)) && !isInWarning(log, mark.place, messages);
  });
  const size_t outweighedBefore = outweighing != marks.end() ? outweighing->place : 0;

  std::optional<size_t> doubtful;
  std::erase_if(marks, [&](const ChosenError& mark) {
    const bool isWarning = isInWarning(log, mark.place, messages);
    if (!isWarning && !isRetried(log, mark.place)) return false;
    const bool isMild = isWarning && !isRefusalOfMemory(mark);
    if (isMild && mark.place < outweighedBefore && !isTimeout(mark)) return true;
    const bool isRaisedLater =
        own != nullptr && mark.place < own->place && (isMild || !own->isGeneric());
    const bool isKilledLater = isKilled && mark.place < endings.reported->place;
    if (!isRaisedLater && !isKilledLater) return false;
    const bool isHarmless = isStartUpNoise(log, mark.place, messages) ||
                            (isMild && (!isRaisedLater || own->isPlainMistake()));
    if (!isHarmless && !doubtful) doubtful = mark.place;
    return true;
  });
  return doubtful;
}

Stack framesBefore(const LogText& log, size_t place) {
  return readTraceback(log.text().part(minusOrZero(place, kLongestTraceback), place));
}

// The marks at the end that lie close together are one incident, and the rest were survived.
std::optional<ChosenError> findHeaviest(const LogText& log, Marks marks, ErrorOrigin origin,
                                        const Messages& messages) {
  constexpr size_t kMostCopies = 16;
  std::erase_if(marks, [&](const ChosenError& mark) { return mark.origin != origin; });
  if (marks.empty()) return std::nullopt;
  const auto gap = std::ranges::adjacent_find(marks, [](const auto& later, const auto& earlier) {
    return later.place - earlier.place > kLongestTraceback;
  });
  if (gap != marks.end()) marks.erase(gap + 1, marks.end());
  std::ranges::stable_sort(marks, std::greater{},
                           [](const ChosenError& mark) { return mark.report.weight; });
  // A parent may raise its child's error again.
  for (size_t i = 0; i < std::min(marks.size(), kMostCopies); ++i) {
    if (marks[i].report.weight != marks.front().report.weight) break;
    if (!waitsForChild(framesBefore(log, marks[i].place), messages)) return marks[i];
  }
  return marks.front();
}

// The others often die of the first rank's exception.
const RaisedException* findOwnException(const LogText& log, const Endings& endings,
                                        const Marks& marks) {
  const RaisedException* chosen = nullptr;
  for (const RaisedException& exception : endings.exceptions) {
    const auto rank = log.lineAt(exception.place).rank;
    const auto isBehindIt = [&](const ChosenError& mark) {
      // A line break may have parted a time-out's words from the exception's name.
      const bool isItsMessage = exception.isGeneric() && mark.place < exception.place + kLeadUp;
      return isTimeout(mark) && mark.rank == rank && (mark.place < exception.place || isItsMessage);
    };
    if (exception.origin != ErrorOrigin::Own || std::ranges::any_of(marks, isBehindIt)) continue;
    if (chosen == nullptr || (rank && rank != log.lineAt(chosen->place).rank &&
                              chosen->place - exception.place < kLongestTraceback)) {
      chosen = &exception;
    }
  }
  return chosen;
}

ChosenError errorOf(const LogText& log, const RaisedException& exception) {
  return {.place = exception.place,
          .origin = exception.origin,
          .rank = log.lineAt(exception.place).rank};
}

ChosenError errorOf(const ReportedEnd& end) {
  ChosenError error{.place = end.place, .origin = ErrorOrigin::Launcher, .rank = end.rank};
  error.report.kinds.insert(ErrorKind::ChildEnded);
  error.report.host.signal = end.signal;
  error.report.host.exitCode = end.exitCode;
  return error;
}

bool isSignalTheCause(const Endings& endings, const RaisedException* own,
                      const std::optional<ChosenError>& ofPeer) {
  if (!endings.reported || !endings.reported->signal) return false;
  const ReportedEnd& end = *endings.reported;
  // After a time-out the watchdog aborts, and the launcher kills what is left.
  if (ofPeer && isTimeout(*ofPeer)) return endings.isKilledByHost() && end.place < ofPeer->place;
  if (own == nullptr) return end.signal != SIGABRT || !ofPeer;
  if (own->place > end.place + kLongestTraceback) return false;
  return own->place + kLongestTraceback < end.place || (endings.isKilledByHost() && end.isFirst);
}

std::optional<ChosenError> chooseAmong(const LogText& log, const Marks& marks,
                                       const Endings& endings, const Messages& messages) {
  if (auto known = findHeaviest(log, marks, ErrorOrigin::Own, messages)) return known;
  auto ofPeer = findHeaviest(log, marks, ErrorOrigin::Peer, messages);
  const RaisedException* own = findOwnException(log, endings, marks);
  if (isSignalTheCause(endings, own, ofPeer)) return errorOf(*endings.reported);
  if (own != nullptr) {
    ChosenError error = errorOf(log, *own);
    error.report.log.hasTimeout = ofPeer && isTimeout(*ofPeer);
    return error;
  }
  if (ofPeer) return ofPeer;
  for (const ErrorOrigin origin : {ErrorOrigin::Peer, ErrorOrigin::Launcher}) {
    if (const RaisedException* exception = endings.last(origin)) return errorOf(log, *exception);
  }
  return endings.reported ? std::optional(errorOf(*endings.reported)) : std::nullopt;
}

// A line that no row knows comes before an ending that says less.
std::optional<ChosenError> preferUnknownGpuError(const LogText& log,
                                                 std::optional<ChosenError> chosen,
                                                 const Messages& messages) {
  static constexpr MessageForm kNoRow;
  if (chosen && (chosen->form != nullptr || chosen->origin == ErrorOrigin::Peer ||
                 chosen->report.host.signal == SIGKILL))
    return chosen;
  // With no error at all, a warning about the GPU is what the text was pasted for.
  auto unknown = findUnknownGpuError(log.text(), !chosen);
  if (!unknown || isStartUpNoise(log, unknown->place, messages)) return chosen;
  if (isInWarning(log, unknown->place, messages) || isRetried(log, unknown->place) ||
      isIgnoredByPython(log, unknown->place)) {
    if (chosen) return chosen;
    unknown->report.kinds.insert(ErrorKind::OnlyWarning);
  }
  const LogLine& line = log.lineAt(unknown->place);
  if (chosen && unknown->report.is(ErrorKind::HidesCause) && &log.lineAt(chosen->place) != &line)
    return chosen;
  // A launcher quotes its child's command, which may have an option such as --gpus.
  const SearchText words(line.text);
  const auto reportsChild = [&](const MessageForm& form) {
    return form.kind == ErrorKind::ChildEnded && words.has(form.phrase);
  };
  if (chosen && std::ranges::any_of(messages.forms, reportsChild)) return chosen;
  return ChosenError{.place = unknown->place,
                     .form = &kNoRow,
                     .report = std::move(unknown->report),
                     .rank = line.rank};
}

}  // namespace

std::optional<ChosenError> chooseError(const LogText& log, const Messages& messages) {
  Marks marks = findMarks(log, messages);
  const Endings endings{findExceptions(log, messages), findReportedEnd(log.text())};
  const auto survived = dropSurvived(log, endings, messages, marks);
  auto chosen = preferUnknownGpuError(log, chooseAmong(log, marks, endings, messages), messages);
  if (chosen && survived && chosen->form == nullptr) {
    const Exception earlier{.message = maskSecrets(log.lineAt(*survived).text)};
    chosen->report.log.earlierMessage = earlier.headline();
  }
  return chosen;
}

std::optional<size_t> findUnrelatedException(const LogText& log, size_t place,
                                             const Messages& messages) {
  const SearchText rest = log.text().part(place);
  const auto headings = rest.placesOf(kTracebackHeading);
  if (headings.empty() || rest.hasAny({"During handling of", "the direct cause of"}))
    return std::nullopt;
  const Endings endings{findExceptions(log, messages)};
  const RaisedException* own = endings.last(ErrorOrigin::Own);
  if (own == nullptr || own->place < place + headings.front()) return std::nullopt;
  const LogLines words{{log.wordsAt(own->place)}};
  const bool isKnown = !findMarks(LogText(words), messages).empty();
  return isKnown || waitsForChild(framesBefore(log, own->place), messages)
             ? std::nullopt
             : std::optional(own->place);
}

Stack framesOfError(const LogText& log, size_t place, const Messages& messages) {
  const SearchText before = log.text().part(minusOrZero(place, kLongestTraceback), place);
  // An exception's traceback ends just above it.
  const bool isOfEarlier = startsWithException(log.lineAt(place).text) && isTracebackClosed(before);
  if (Stack stack = readTraceback(before);
      !stack.empty() && !isOfEarlier && !waitsForChild(stack, messages))
    return stack;

  // CuPy's and TensorFlow's callers often print the traceback afterwards.
  SearchText after = log.text().part(place, place + kLongestTraceback);
  if (const auto headings = after.placesOf(kTracebackHeading); headings.size() > 1)
    after = after.part(0, headings[1]);
  const Stack stack = readTraceback(after);
  if (stack.empty() || waitsForChild(stack, messages)) return {};
  const auto unrelated = findUnrelatedException(log, place, messages);
  const bool isOfLater = unrelated && *unrelated < place + after.size() &&
                         !speaksOfGpu(kindsOfWords(log.wordsAt(*unrelated), messages));
  return isOfLater ? Stack() : stack;
}

}  // namespace cuwhy
