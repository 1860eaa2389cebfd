// The cuwhy command. It also starts itself again, in roles that it names in argv[0].
#include <poll.h>

#include "base/diagnostics.h"
#include "base/input_error.h"
#include "base/language.h"
#include "commands/command_line.h"
#include "doctor/survey.h"
#include "job/gpu_probe.h"
#include "job/watcher.h"

namespace cuwhy {
namespace {

// Where SIGPIPE is ignored, a reader that has had enough shows as an error. It is none.
bool isReaderGone() {
  pollfd output{STDOUT_FILENO};
  return std::ferror(stdout) != 0 && poll(&output, 1, 0) == 1 && (output.revents & POLLERR) != 0;
}

// For python/cuwhy, whose sentences are in the same catalogue. The words are a template and values.
constexpr std::string_view kTranslatorRole = "cuwhy-translate";

int translate(const std::vector<std::string>& words) {
  const Text text(words.at(1).c_str(), nullptr, {words.begin() + 2, words.end()});
  return std::fputs(render(text).c_str(), stdout) < 0 ? kUnusableInput : 0;
}

int start(const std::vector<std::string>& words) {
  int failure = kUnusableInput;
  try {
    if (words.at(0) == kTranslatorRole) return translate(words);
    if (const std::string& role = words.at(0);
        role == kProbeRole || role == kWatcherRole || role == kSurveyRole) {
      enterRole();
      if (role == kProbeRole) return runProbe();
      return role == kWatcherRole ? runWatcher(words.at(1)) : runSurvey(words.at(1));
    }
    const Invocation invocation = scanArguments(words);
    if (invocation.subcommand == "run") failure = kOwnFailure;
    const int exitCode = execute(invocation);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      throwErrno(tr("cannot write the output"));
    return exitCode;
  } catch (const std::bad_alloc&) {
    complain(tr("there is not enough memory to read this"));
  } catch (const std::exception& error) {
    if (isReaderGone()) return 0;
    if (*error.what() != '\0') complain(describeError(error));
  }
  return failure;
}

}  // namespace
}  // namespace cuwhy

int main(int argc, char** argv) { return cuwhy::start({argv, argv + argc}); }
