#include "record/destination.h"

#include <array>
#include <climits>
#include <cstdlib>
#include <stdexcept>

#include "common/file.h"
#include "common/folders.h"
#include "common/process_status.h"
#include "common/settings.h"
#include "record/harmless.h"

namespace cuwhy {
namespace {

// Plain arrays: nothing to allocate at start-up, and nothing to destroy at exit.
struct Startup {
  bool isRead;
  std::array<char, PATH_MAX> runFolder, notes, out, directory;
  std::array<char, 64> maxLog, launcherPid;
};
Startup startup;

template <size_t Size>
void keep(std::array<char, Size>& copy, const char* name) {
  if (const char* value = std::getenv(name)) std::string_view(value).copy(copy.data(), Size - 1);
}

// Another library's constructor can call CUDA before this one has run.
__attribute__((constructor)) void readStartup() {
  if (startup.isRead) return;
  const KeepErrno keepErrno;
  keep(startup.runFolder, kRunFolderVariable);
  keep(startup.notes, kNotesVariable);
  keep(startup.out, kOutVariable);
  keep(startup.maxLog, kMaxLogVariable);
  keep(startup.launcherPid, kLauncherVariable);
  if (startup.runFolder[0] == '\0' && getcwd(startup.directory.data(), PATH_MAX) == nullptr) {
    startup.directory = {'.'};
  }
  startup.isRead = true;
}

// With no launcher to name the run, a job's processes agree on a name by finding the first of
// their ancestors that had the shim.
std::string nameAfterFirstAncestor() {
  ProcessStatus ancestor = readProcessStatus(getpid());
  while (readFile("/proc/" + std::to_string(ancestor.parent) + "/maps").find(kShimFileName) !=
         std::string::npos) {
    ancestor = readProcessStatus(ancestor.parent);
  }
  const std::string pid = std::to_string(ancestor.pid);
  const std::string system = readFile("/proc/stat");
  const size_t bootLine = system.find("btime ");
  if (bootLine == std::string::npos) return timeStamp(std::time(nullptr)) + "-" + pid;
  const uint64_t start = std::strtoull(system.c_str() + bootLine + 6, nullptr, 10) +
                         ancestor.startTicks / static_cast<uint64_t>(sysconf(_SC_CLK_TCK));
  return timeStamp(static_cast<std::time_t>(start)) + "-" + fileNamePart(hostName()) + "-" + pid;
}

uint64_t maxLogBytes() {
  if (startup.maxLog[0] == '\0') return kDefaultMaxLog;
  try {
    return parseMaxLog(startup.maxLog.data());
  } catch (const std::invalid_argument& error) {
    warn(std::string(kMaxLogVariable) + ": " + error.what() + "; using " +
         formatSize(kDefaultMaxLog));
    return kDefaultMaxLog;
  }
}

}  // namespace

Destination findDestination() {
  readStartup();
  Destination destination{startup.runFolder.data(), maxLogBytes()};
  if (!destination.folder.empty()) {
    destination.launcherPid =
        static_cast<uint32_t>(std::strtoul(startup.launcherPid.data(), nullptr, 10));
    return destination;
  }
  std::string out = startup.out[0] != '\0' ? startup.out.data() : kDefaultOut;
  if (!out.starts_with('/')) out = std::string(startup.directory.data()) + "/" + out;
  const std::string runId = defaultRunId();
  destination.folder =
      runId.empty() ? joinRunFolder(out, nameAfterFirstAncestor()) : createRunFolder(out, runId);
  return destination;
}

const char* notesPath() noexcept {
  readStartup();
  return startup.notes.data();
}

}  // namespace cuwhy
