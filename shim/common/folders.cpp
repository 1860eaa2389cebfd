#include "common/folders.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <array>
#include <cerrno>
#include <ctime>
#include <system_error>

#include "common/file.h"
#include "common/settings.h"

namespace cuwhy {
namespace {

void createParents(const std::string& folder) {
  for (size_t end = 0; end != std::string::npos;) {
    end = folder.find('/', end + 1);
    const std::string part = folder.substr(0, end);
    if (mkdir(part.c_str(), 0777) == 0) continue;
    const int cause = errno;
    if (access(part.c_str(), F_OK) == 0) continue;
    errno = cause;
    throwErrno("cannot create " + folder);
  }
}

// False if it exists already.
bool createFresh(const std::string& out, const std::string& name) {
  const std::string folder = out + "/" + name;
  if (mkdir(folder.c_str(), 0700) != 0) {
    if (errno == EEXIST) return false;
    throwErrno("cannot write to " + out);
  }
  // Jobs run in checkouts, and some refuse to start in one that is not clean.
  replaceFile(folder + "/.gitignore", "*\n");
  return true;
}

}  // namespace

std::string createRunFolder(const std::string& out, const std::string& runId) {
  if (!runId.empty()) return joinRunFolder(out, "run-" + fileNamePart(runId));
  createParents(out);
  const std::string stamp = timeStamp(wallClock());
  std::string name = stamp;
  for (int attempt = 2; !createFresh(out, name); ++attempt) {
    name = stamp + "-" + std::to_string(attempt);
  }
  return realPath(out + "/" + name);
}

std::string joinRunFolder(const std::string& out, const std::string& name) {
  createParents(out);
  const std::string folder = out + "/" + name;
  if (!createFresh(out, name) && access((folder + "/.").c_str(), W_OK) != 0) {
    throwErrno("cannot write to " + folder);
  }
  return realPath(folder);
}

std::string claimName(const std::string& folder, std::string_view prefix, std::string_view suffix) {
  const std::string base = fileNamePart(hostName()) + "-" + std::to_string(getpid());
  std::string name = base;
  for (int attempt = 2;; ++attempt) {
    const std::string path = folder + "/" + std::string(prefix) + name + std::string(suffix);
    if (Descriptor(path, O_WRONLY | O_CREAT | O_EXCL)) return name;
    if (errno != EEXIST) throwErrno("cannot write to " + folder);
    name = base + "." + std::to_string(attempt);
  }
}

std::string timeStamp(uint64_t time) {
  const auto seconds = static_cast<std::time_t>(time / 1'000'000'000);
  std::tm local{};
  localtime_r(&seconds, &local);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y-%m-%d-%H%M%S", &local);
  return text.data();
}

std::string fileNamePart(const std::string& text) {
  constexpr size_t kLongest = 100;
  std::string part = text.substr(0, kLongest);
  for (char& c : part) {
    const char lower = static_cast<char>(c | 0x20);
    const bool plain = (lower >= 'a' && lower <= 'z') || (c >= '0' && c <= '9');
    if (!plain && c != '-' && c != '.') c = '_';
  }
  if (part == text) return part;
  uint32_t hash = 0;
  for (const char c : text) hash = hash * 16777619 + static_cast<unsigned char>(c);
  return part + "-" + std::to_string(hash);
}

bool isSafeToMap(const std::string& folder) {
  struct statfs system{};
  return statfs(folder.c_str(), &system) == 0 &&
         (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
          system.f_type == TMPFS_MAGIC);
}

std::string spoolFolder() {
  for (const std::string& parent :
       {variable(kSpoolVariable), std::string("/dev/shm"), variable("TMPDIR"), std::string("/tmp"),
        std::string("/var/tmp")}) {
    if (parent.empty() || !isSafeToMap(parent)) continue;
    try {
      return privateFolder(parent);
    } catch (const std::system_error&) {
      continue;
    }
  }
  errno = ENOTSUP;
  throwErrno("no folder on ext4, XFS or tmpfs can be written; set CUWHY_SPOOL to one");
}

std::string privateFolder(const std::string& parent) {
  std::string folder = realPath(parent) + "/cuwhy-" + std::to_string(geteuid());
  if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) throwErrno("cannot create " + folder);
  struct stat status{};
  if (lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      status.st_uid != geteuid() || (status.st_mode & 077) != 0) {
    errno = EPERM;
    throwErrno(folder + " is not private");
  }
  if (access(folder.c_str(), W_OK) != 0) throwErrno("cannot write to " + folder);
  return folder;
}

}  // namespace cuwhy
