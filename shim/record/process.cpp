#include "record/process.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "common/file.h"
#include "common/settings.h"
#include "common/visibility.h"
#include "record/destination.h"

namespace cuwhy {

__thread ThreadState cuwhyThread __attribute__((tls_model("initial-exec")));

namespace {

void recordExit(int exitCode, void* /*unused*/) {
  Log* log = Process::existingLog();
  if (log == nullptr) return;
  log->markEnding(format::Ending::Exited, exitCode);
  // exit() from a signal handler may have interrupted this thread inside the log.
  if (log->header().file.launcherPid == 0 && !cuwhyThread.inOwnWork) {
    ownWork([&] { log->unspool(); });
  }
}

}  // namespace

Process::Root Process::root;

Process& Process::create() {
  static std::atomic<bool> watchingForks = false;
  if (!watchingForks.exchange(true)) {
    madvise(&root, sizeof root, MADV_WIPEONFORK);
    pthread_atfork(nullptr, nullptr, [] { root.process = nullptr; });
  }
  auto* fresh = new Process;
  Process* existing = nullptr;
  if (root.process.compare_exchange_strong(existing, fresh)) return *fresh;
  delete fresh;
  return *existing;
}

void identifyThread(const Process& process) {
  static std::atomic<uint16_t> threadsSeen = 0;
  cuwhyThread.process = &process;
  cuwhyThread.id = static_cast<uint32_t>(syscall(SYS_gettid));
  cuwhyThread.inFlightSlot = threadsSeen++ % format::kInFlightSlots;
}

Log* Process::existingLog() noexcept {
  const Process* process = root.process.load(std::memory_order_acquire);
  Log* log = process != nullptr ? process->log_.load(std::memory_order_acquire) : nullptr;
  // A vfork child shares its parent's memory.
  return log != nullptr && log->header().file.pid == static_cast<uint32_t>(getpid()) ? log
                                                                                     : nullptr;
}

void Process::turnOff(const char* why) noexcept {
  if (off_.exchange(true)) return;
  log_ = nullptr;
  std::array<char, 1024> message{};
  std::snprintf(message.data(), message.size(), "not recording process %d: %s", getpid(), why);
  warn(message.data());
  const HarmlessIo harmless;
  if (*notesPath() != '\0') appendNote(notesPath(), kUnrecordedNote, why);
}

void Process::reportLayerOff(const char* layer, const std::string& why) {
  warn(std::string("not recording ") + layer + ": " + why);
  if (Log* open = log()) open->append(format::LayerOff{}, format::joinTexts({layer, why}));
}

size_t Process::assignIndex(std::atomic<int>& index) {
  static std::atomic<int> assigned = 0;
  int known = -1;
  const int fresh = assigned++;
  return static_cast<size_t>(index.compare_exchange_strong(known, fresh) ? fresh : known);
}

Log* Process::openLog() {
  const HarmlessIo harmless;
  const std::scoped_lock lock(opening_);
  if (log_ != nullptr || off_) return log_;
  try {
    const Destination destination = findDestination();
    auto* log = new Log(destination.folder, destination.maxBytes, destination.launcherPid);
    std::string tail = format::joinTexts({realPath("/proc/self/exe")});
    for (const auto& entry : allowListedVariables()) {
      format::appendText(tail, entry.substr(0, 4096));
    }
    log->append(format::Process{}, tail);

    static std::atomic<bool> watchingExit = false;
    if (!watchingExit.exchange(true)) on_exit(recordExit, nullptr);
    log_ = log;
  } catch (const std::exception& error) {
    turnOff(error.what());
  }
  return log_;
}

}  // namespace cuwhy
