#include "job/helper.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>

#include "base/diagnostics.h"
#include "base/input_error.h"
#include "base/language.h"
#include "common/process_status.h"
#include "common/run_ids.h"
#include "common/settings.h"
#include "common/visibility.h"
#include "dump/checksums.h"
#include "job/host_memory.h"
#include "job/leak_alarm.h"
#include "job/run_keeper.h"
#include "job/script_copies.h"
#include "replay/gather.h"
#include "replay/replay.h"

namespace cuwhy {
namespace {

constexpr int kCopyMilliseconds = 3000;

// Empty if the launcher died.
std::optional<JobEnd> copyUntilEnd(const Descriptor& fromLauncher,
                                   const std::function<void(bool isUrgent)>& tend) {
  // A scheduler sends SIGTERM to every process, and wipes local storage soon after.
  sigset_t termination;
  sigemptyset(&termination);
  sigaddset(&termination, SIGTERM);
  const Descriptor signals(signalfd(-1, &termination, SFD_NONBLOCK));
  for (;;) {
    std::array<pollfd, 2> sources{{{fromLauncher.get(), POLLIN}, {signals.get(), POLLIN}}};
    poll(sources.data(), sources.size(), kCopyMilliseconds);
    if (JobEnd end; sources[0].revents != 0) {
      return read(fromLauncher.get(), &end, sizeof end) == sizeof end ? std::optional(end)
                                                                      : std::nullopt;
    }
    const timespec noWait{};
    tend(sigtimedwait(&termination, nullptr, &noWait) == SIGTERM);
  }
}

// The kernel kills the job a moment after its launcher.
void awaitDeath(int pid) {
  for (int attempt = 0; attempt < 200; ++attempt) {
    const char state = readProcessStatus(pid).state;
    if (state == '\0' || state == 'Z') return;
    usleep(10'000);
  }
}

void recordEnd(const std::optional<JobEnd>& end, uint64_t newOomKills, LauncherRecord& record) {
  record.endTime = wallClock();
  record.wasLauncherKilled = !end;
  if (!end) {
    record.signal = SIGKILL;
  } else if (WIFSIGNALED(end->waitStatus)) {
    record.signal = WTERMSIG(end->waitStatus);
  } else {
    record.exitCode = WEXITSTATUS(end->waitStatus);
  }
  if (end && end->stopRequest != 0) record.stopRequest = end->stopRequest;
  // The cgroup may hold other jobs, so its count matters only beside a SIGKILL of our own.
  record.hostRanOutOfMemory =
      newOomKills != 0 && (record.signal == SIGKILL || record.exitCode == 128 + SIGKILL);
}

void learnFrames(const Dump& dump, Symbols& symbols) {
  Replay replay(dump);
  replay.scan();
  for (const ProcessReader& process : replay.processes()) symbols.learn(process.definitions());
}

// A scheduler stops all ranks at once. Their launchers agree on who reports only if they read the
// same ends.
void awaitOtherLaunchers(const RunFiles& files) {
  const auto hasEnded = [](const LauncherRecord& each) { return each.endTime.has_value(); };
  for (int look = 0; look < 10 && !std::ranges::all_of(openDump(files.folder).launchers, hasEnded);
       ++look)
    usleep(200'000);
}

void finishDump(const RunFiles& files, const LauncherRecord& record, const ScriptCopies& scripts,
                const Reporter& report) {
  if (report && record.signal == SIGTERM) awaitOtherLaunchers(files);
  Dump dump = openDump(files.folder);
  if (record.exitCode != 0 && dump.processStems.empty() && !record.command.empty() &&
      embedsRuntime(record.command.front().c_str())) {
    appendNote(files.notesPath().c_str(), kSilentRuntimeNote, "");
    dump = openDump(files.folder);
  }
  Symbols symbols(dump);
  symbols.sources().originals = scripts.loadedBy(dump);
  std::optional<Facts> facts;
  if (report && getppid() == record.pid) {
    facts = gatherFacts(dump, symbols);
  } else {
    learnFrames(dump, symbols);
  }
  if (!dump.processStems.empty()) symbols.save(files.symbolsPath());
  writeChecksums(files.checksumsPath(), {files.launcherPath(), files.notesPath(),
                                         files.samplesPath(), files.symbolsPath()});
  if (facts && getppid() == record.pid) report(dump, *facts, record);
}

// In a process of its own, because another run's folder may lie on a mount that hangs.
void startCollecting() {
  if (fork() != 0) return;
  closeAllExcept({});
  collectAbandonedRings();
  _exit(0);
}

void help(const Descriptor& fromLauncher, const RunFiles& files, LauncherRecord record,
          std::span<char* const> command, const Reporter& report,
          const std::function<void()>& cleanUp) {
  const uint64_t oomKillsBefore = hostOomKills();
  ScriptCopies scripts(command);
  RunKeeper keeper(files, record);
  const RunMember member(files.folder, {.pid = record.pid, .startTicks = record.startTicks});
  startCollecting();
  if (report) startLeakAlarm(files, record);
  const auto tend = [&](bool isUrgent) {
    scripts.check();
    keeper.tend(isUrgent);
    member.markAlive();
    waitpid(-1, nullptr, WNOHANG);
  };
  const auto end = copyUntilEnd(fromLauncher, tend);
  if (!end) awaitDeath(record.jobPid);
  tend(true);
  member.markEnded();
  recordEnd(end, hostOomKills() - oomKillsBefore, record);
  // The notes are gone too if only the folder's contents were deleted.
  const bool isWritten = access(files.notesPath().c_str(), F_OK) == 0 &&
                         writeLauncherRecord(files.launcherPath(), record);
  const int cause = errno;
  cleanUp();
  if (isWritten) {
    finishDump(files, record, scripts, report);
    return;
  }
  if (record.exitCode == 0) {
    complain(keeper.describeLoss(cause));
  } else {
    const RunFiles saved = keeper.rescue();
    appendNote(saved.notesPath().c_str(), kRescuedNote,
               inEnglish(keeper.describeLoss(cause)).c_str());
    if (!writeLauncherRecord(saved.launcherPath(), record)) {
      const int number = errno;
      throwErrno(tr("{loss} Nor can {folder}", keeper.describeLoss(cause), saved.folder), number);
    }
    finishDump(saved, record, scripts, report);
  }
  keeper.removeSpooledRings();
}

}  // namespace

Helper::Helper(const RunFiles& files, const LauncherRecord& record, std::span<char* const> command,
               const Reporter& report, const std::function<void()>& cleanUp) {
  auto [fromLauncher, toHelper] = makePipe();
  auto [fromHelper, toLauncher] = makePipe();
  pid_ = fork();
  if (pid_ < 0) complain(tr("no report: cannot start a process: {why}", describeErrno(errno)));
  if (pid_ == 0) {
    setsid();
    prctl(PR_SET_NAME, "cuwhy-helper");
    closeAllExcept({STDERR_FILENO, fromLauncher.get(), toLauncher.get()});
    try {
      help(fromLauncher, files, record, command, report, cleanUp);
    } catch (const std::exception& error) {
      complain(tr("no report: {why}", describeError(error)));
    }
    _exit(0);
  }
  toHelper_ = std::move(toHelper);
  fromHelper_ = std::move(fromHelper);
}

void Helper::finish(const JobEnd& end, const Supervisor& supervisor) {
  if (pid_ < 0 || write(toHelper_.get(), &end, sizeof end) != sizeof end) return;
  supervisor.waitForClose(fromHelper_);
  pollfd closed{fromHelper_.get(), POLLIN};
  if (poll(&closed, 1, 0) == 1) waitpid(pid_, nullptr, 0);
}

}  // namespace cuwhy
