#include "job/leak_alarm.h"

#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>

#include "base/diagnostics.h"
#include "base/input_error.h"
#include "causes/verdict.h"
#include "common/visibility.h"
#include "replay/live_run.h"
#include "report/terminal.h"

namespace cuwhy {
namespace {

void watchForLeak(const RunFiles& files, const LauncherRecord& record) {
  sleep(1);
  LiveRun run(openDump(files.folder), &record);
  std::map<size_t, uint64_t> leakedBefore;
  run.follow([&] {
    if (hasWarned(run.dump(), "leak")) return false;
    for (size_t process = 0; process < run.processCount(); ++process) {
      if (!run.hasAllocated(process)) continue;
      const Facts facts = run.factsOf(process);
      const auto warning = warnOfRunningLeak(facts);
      // It must have grown between two looks.
      const uint64_t before = std::exchange(leakedBefore[process], warning ? facts.leak->bytes : 0);
      if (!warning || before == 0 || facts.leak->bytes <= before) continue;
      appendNote(files.notesPath().c_str(), kWarnedNote, "leak");
      const std::string line =
          terminalText({fromCuwhy(tr("warning: {sentences}", warning->text), facts.isSimulated())});
      std::fwrite(line.data(), 1, line.size(), stderr);
      return false;
    }
    // A run of many processes takes longer to read.
    sleep(static_cast<unsigned>(1 + run.processCount() / 32));
    return true;
  });
}

}  // namespace

void startLeakAlarm(const RunFiles& files, const LauncherRecord& record) {
  const pid_t parent = getpid();
  if (fork() != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, "cuwhy-alarm");
  setpriority(PRIO_PROCESS, 0, 19);
  closeAllExcept({STDERR_FILENO});
  try {
    if (getppid() == parent) watchForLeak(files, record);
  } catch (const std::exception& error) {
    // The final report says what is wrong with the dump.
    trace(error.what());
  }
  _exit(0);
}

bool hasWarned(const Dump& dump, const std::string& kind) {
  return std::ranges::count(dump.notes, Note{kWarnedNote, kind}) != 0;
}

}  // namespace cuwhy
