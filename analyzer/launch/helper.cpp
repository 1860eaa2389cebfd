#include "launch/helper.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <cstring>

#include "causes/causes.h"
#include "common/process_status.h"
#include "common/settings.h"
#include "facts/gather.h"
#include "launch/host_memory.h"
#include "read/process_reader.h"
#include "report/diagnostics.h"
#include "report/terminal.h"

namespace cuwhy {
namespace {

constexpr int kCopyMilliseconds = 3000;

class RingCopier {
 public:
  RingCopier(std::string folder, int launcherPid)
      : folder_(std::move(folder)), launcherPid_(launcherPid) {}

  void copy() {
    for (const std::string& pointer : listFolder(folder_)) {
      if (!pointer.ends_with(format::kSpooledSuffix)) continue;
      const std::string stem = pointer.substr(0, pointer.rfind('.'));
      const std::string home = stem + std::string(format::kRingSuffix);
      const std::string spooled = ringPathOf(stem);
      if (spooled == home) continue;

      const bool hasEnded = !isRingInUse(spooled);
      const std::string contents = readFile(spooled);
      if (format::load<format::FileHeader>(contents).launcherPid !=
          static_cast<uint32_t>(launcherPid_)) {
        continue;
      }
      const size_t hash = std::hash<std::string>{}(contents);
      if (hash != copiedHashes_[stem] && !replaceFile(home, contents)) continue;
      copiedHashes_[stem] = hash;
      if (hasEnded) {
        unlink(pointer.c_str());
        unlink(spooled.c_str());
      }
    }
  }

 private:
  std::string folder_;
  int launcherPid_;
  std::map<std::string, size_t> copiedHashes_;
};

// Empty if the launcher died.
std::optional<JobEnd> copyUntilEnd(const Descriptor& fromLauncher, RingCopier& copier) {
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
    sigtimedwait(&termination, nullptr, &noWait);
    copier.copy();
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
  // The group may hold strangers, so its count matters only beside a SIGKILL of our own.
  record.hostRanOutOfMemory =
      newOomKills != 0 && (record.signal == SIGKILL || record.exitCode == 128 + SIGKILL);
}

// Of the launchers on a job's ranks, the one that prints the job's report: that of the rank which
// failed first, or else the first to fail or the last to succeed. Null while that is still open.
const LauncherRecord* findSpeaker(const Dump& dump, const Facts& facts) {
  const LauncherRecord* speaker = nullptr;
  const bool hasFailed = facts.ending.state == Ending::State::Failed;
  for (const LauncherRecord& launcher : dump.launchers) {
    const ProcessFacts* first = facts.firstToFail ? &facts.processes[*facts.firstToFail] : nullptr;
    const bool hasFirst =
        first != nullptr && first->host == launcher.host && first->launcherPid == launcher.pid;
    if (hasFirst && launcher.exitCode != 0) return &launcher;
    if (!hasFailed && !launcher.endTime) return nullptr;
    if (!launcher.endTime || (hasFailed && launcher.exitCode == 0)) continue;
    if (speaker == nullptr || (launcher.endTime < speaker->endTime) == hasFailed)
      speaker = &launcher;
  }
  return speaker;
}

void report(const RunFiles& files, const LauncherRecord& record, bool isQuiet) {
  const Dump dump = openDump(files.folder);
  Symbols symbols(dump);
  Facts facts = gatherFacts(dump, symbols);
  if (!dump.processStems.empty()) symbols.save(files.symbolsPath());
  if (isQuiet || getppid() != record.pid) return;

  const Verdict verdict = judge(facts);
  const bool hasSucceeded = record.exitCode == 0;
  const LauncherRecord* speaker = findSpeaker(dump, facts);
  // A launcher that ended before this one began has had its say about an earlier job.
  const bool isSpokenFor =
      facts.ranks.size() > 1 && dump.launchers.size() > 1 &&
      (speaker == nullptr || ((speaker->host != record.host || speaker->pid != record.pid) &&
                              speaker->endTime.value_or(UINT64_MAX) > record.startTime));
  std::string text;
  if (isSpokenFor) {
    if (!hasSucceeded) text = casualtyLine(facts);
  } else if (hasSucceeded && facts.ending.state != Ending::State::Succeeded) {
    // Other launchers share this run, and it is not over or has failed elsewhere.
    text = successLine(facts, {.cause = "none", .warnings = verdict.warnings});
  } else if (hasSucceeded) {
    text = successLine(facts, verdict);
  } else {
    text = "\n" + terminalReport(facts, verdict, TerminalStyle::of(STDERR_FILENO), Detail::Brief);
  }
  std::fwrite(text.data(), 1, text.size(), stderr);
}

void help(const Descriptor& fromLauncher, const RunFiles& files, LauncherRecord record,
          bool isQuiet, const std::function<void()>& cleanUp) {
  const uint64_t oomKillsBefore = hostOomKills();
  RingCopier copier(files.folder, record.pid);
  const auto end = copyUntilEnd(fromLauncher, copier);
  if (!end) awaitDeath(record.jobPid);
  copier.copy();
  recordEnd(end, hostOomKills() - oomKillsBefore, record);
  const bool isWritten = writeLauncherRecord(files.launcherPath(), record);
  const int cause = errno;
  cleanUp();
  errno = cause;
  if (!isWritten) throwErrno("cannot write to " + files.folder);
  report(files, record, isQuiet);
}

}  // namespace

std::string RunFiles::launcherPath() const {
  return folder + "/" + std::string(kLauncherPrefix) + name + ".json";
}

std::string RunFiles::notesPath() const {
  return folder + "/" + std::string(kLauncherPrefix) + name + std::string(format::kNotesSuffix);
}

std::string RunFiles::symbolsPath() const {
  return folder + "/" + std::string(kSymbolsPrefix) + name + ".json";
}

std::string RunFiles::samplesPath() const {
  return folder + "/" + std::string(kSamplesPrefix) + name + ".jsonl";
}

Helper::Helper(const RunFiles& files, const LauncherRecord& record, bool isQuiet,
               const std::function<void()>& cleanUp) {
  auto [fromLauncher, toHelper] = makePipe();
  auto [fromHelper, toLauncher] = makePipe();
  pid_ = fork();
  if (pid_ < 0) complain(std::string("no report: cannot start a process: ") + std::strerror(errno));
  if (pid_ == 0) {
    setsid();
    prctl(PR_SET_NAME, "cuwhy-helper");
    closeAllExcept({STDERR_FILENO, fromLauncher.get(), toLauncher.get()});
    try {
      help(fromLauncher, files, record, isQuiet, cleanUp);
    } catch (const std::exception& error) {
      complain(std::string("no report: ") + error.what());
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
