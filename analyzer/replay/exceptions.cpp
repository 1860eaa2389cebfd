#include "replay/exceptions.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "common/secrets.h"
#include "errors/parse_error.h"
#include "facts/statuses.h"
#include "frameworks/frameworks.h"
#include "frameworks/pytorch.h"

namespace cuwhy {
namespace {

// Python's own errors, which no binding raises for a CUDA status.
bool isPlainMistake(const Exception& exception) {
  constexpr std::array kTypes{"AttributeError", "FileNotFoundError", "ImportError",
                              "IndexError",     "KeyError",          "ModuleNotFoundError",
                              "NameError",      "TypeError",         "ZeroDivisionError"};
  return std::ranges::count(kTypes, exception.type) != 0 && exception.causes.empty() &&
         !exception.report.is(ErrorKind::NamesGpu);
}

bool speaksOf(const Exception& exception, const FailureSite& site) {
  const ErrorReport& error = exception.report;
  const std::string words = exception.type + ": " + exception.message + "\n" + exception.causes;
  const auto isMeant = [&](const RecordedCall& call) {
    const bool isOfPool = call.origin.pool() != 0;
    return (isOutOfMemory(call) &&
            (isOfPool ? error.lacksMemory() : error.is(ErrorKind::OutOfMemory))) ||
           (error.is(ErrorKind::LibraryCannotStart) && call.name.ends_with("Create")) ||
           (error.status == call.status && (error.api == format::Api::Cublas) == call.isCublas()) ||
           strcasestr(words.c_str(), call.statusName().c_str()) != nullptr ||
           strcasestr(words.c_str(), call.name.c_str()) != nullptr;
  };
  return isMeant(site.last) || (site.inner && isMeant(*site.inner));
}

// An exception that is raised again keeps the traceback of the first time. That follows the failed
// call's stack down to the line of the call, or to a check just after it.
bool wasRaisedAt(const FailureSite& site, const Definitions& definitions) {
  const auto called = definitions.pythonStack(site.last.origin.pythonStack);
  const auto& raised = definitions.exception->frames;
  if (raised.empty() || raised.size() > called.size()) return false;
  const size_t deeper = called.size() - raised.size();
  for (size_t i = 0; i < raised.size(); ++i) {
    const PythonFrame& frame = *called[deeper + i];
    const int slack = i == 0 && raised.size() > 1 ? 2 : 0;
    if (raised[i].file != frame.file || raised[i].line < frame.line ||
        raised[i].line > frame.line + slack)
      return false;
  }
  return true;
}

}  // namespace

std::optional<Exception> describeException(const Definitions& definitions,
                                           const std::optional<format::Origin>& lastBackwardError,
                                           Symbols& symbols) {
  if (!definitions.exception) return std::nullopt;
  const RecordedException& recorded = *definitions.exception;
  // The release that wrote the dump may have masked less.
  Exception exception{recorded.type, maskSecrets(recorded.message), maskSecrets(recorded.causes)};
  exception.time = recorded.time;
  const bool cameFromBackward = std::ranges::any_of(recorded.frames, [](const PythonFrame& frame) {
    return frame.file.ends_with("/torch/autograd/__init__.py");
  });
  if (cameFromBackward && lastBackwardError) {
    exception.backwardOrigin = lastBackwardError;
    exception.stack = symbols.stackOf(definitions, *lastBackwardError);
  }
  // A hook's or a custom function's own frames are the innermost, and lie below the engine's.
  const auto engine = std::ranges::find_if(recorded.frames, [](const PythonFrame& frame) {
    return frame.file.ends_with("/torch/autograd/graph.py") ||
           frame.file.ends_with("/torch/autograd/__init__.py");
  });
  Stack inner;
  for (auto frame = recorded.frames.begin(); frame != recorded.frames.end(); ++frame) {
    (frame < engine ? inner : exception.stack).push_back(symbols.frameOf(*frame));
  }
  exception.stack.insert(exception.stack.begin(), inner.begin(), inner.end());
  exception.report = parseException(exception, allMessages());
  return exception;
}

void settleFailures(const Exception& exception, const Definitions& definitions,
                    FailureTracker& failures) {
  const auto isSpokenOf = [&](const FailureSite& site) { return speaksOf(exception, site); };
  const FailureSite* decisive = failures.decisive();
  const bool isSettled =
      decisive != nullptr && (isSpokenOf(*decisive) || isSticky(decisive->first));
  if (!isSettled && !blamesPeer(exception) && failures.reopen(isSpokenOf)) return;
  if (decisive == nullptr) {
    failures.reopen([&](const FailureSite& site) {
      return failures.hasLittleAfter(site) && wasRaisedAt(site, definitions);
    });
    decisive = failures.decisive();
    if (decisive == nullptr) return;
  }
  // We know what PyTorch raises for a failure. Other bindings may raise almost anything.
  const bool wasCaught =
      decisive->last.api == format::Api::Framework
          ? !exception.report.lacksMemory() &&
                (decisive->last.origin.pool() == 0 || !wasRaisedAt(*decisive, definitions))
      : isUnderPyTorch(definitions, decisive->last.origin)
          ? !exception.report.is(ErrorKind::NamesGpu) &&
                !exception.report.is(ErrorKind::OutOfMemory) && !exception.report.status
          : isPlainMistake(exception);
  if (wasCaught || blamesPeer(exception)) failures.surviveAll();
}

}  // namespace cuwhy
