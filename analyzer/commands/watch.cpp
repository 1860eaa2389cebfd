// `cuwhy watch`. It only reads the dump, so the job does not know of it.
#include <poll.h>

#include "commands/commands.h"
#include "watch/live_view.h"
#include "watch/screen.h"

namespace cuwhy {
namespace {

constexpr int kMillisecondsBetweenLooks = 1000;

// A line is printed when it has changed, and each warning only once.
class PlainLines {
 public:
  // Waits. False once nobody reads them.
  bool show(const Texts& lines) {
    for (size_t i = 0; i < lines.size(); ++i) {
      const std::string line = terminalText({lines[i]});
      if (i == 0 ? std::exchange(last_, line) != line : i > warnings_)
        std::fputs(line.c_str(), stdout);
    }
    warnings_ = std::max(warnings_, lines.size() - 1);
    pollfd output{STDOUT_FILENO};
    return std::fflush(stdout) == 0 && poll(&output, 1, kMillisecondsBetweenLooks) == 0;
  }

 private:
  std::string last_;
  size_t warnings_ = 0;
};

}  // namespace

void watch(const Options& options) {
  LiveRun run(openDump(options.input));
  bool hasQuit = false;
  if (run.isRunning()) {
    const auto screen = Screen::open();
    PlainLines plain;
    run.follow([&] {
      if (!run.isRunning()) return false;
      if (screen) screen->show(liveView(run, screen->style()));
      hasQuit = !(screen ? screen->wait(kMillisecondsBetweenLooks) : plain.show(liveLines(run)));
      return !hasQuit;
    });
  }
  if (!hasQuit) explain({.input = run.dump().folder});
}

}  // namespace cuwhy
