#include "common/shared_file.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <system_error>

#include "common/folders.h"

namespace cuwhy {
namespace {

constexpr std::string_view kPrefix = "shared-";
// Past every byte that a user of the file locks for a slot.
constexpr off_t kMemberLock = off_t{1} << 32;
constexpr int kOpenFlags = O_RDWR | O_NOFOLLOW | O_NONBLOCK;

bool setLock(const Descriptor& file, short type, off_t offset, off_t length) {
  struct flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = length};
  return fcntl(file.get(), F_OFD_SETLK, &range) == 0;
}

bool isAt(const Descriptor& file, const std::string& path) {
  struct stat opened{};
  struct stat named{};
  return fstat(file.get(), &opened) == 0 && lstat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino && opened.st_dev == named.st_dev;
}

bool isOursAlone(const struct stat& status) {
  return S_ISREG(status.st_mode) && status.st_uid == geteuid() && status.st_nlink <= 1;
}

}  // namespace

std::string sharedFolder() {
  for (const char* parent : {"/dev/shm", "/tmp", "/var/tmp"}) {
    try {
      // Under the simulator's scratch layer, only this folder itself is the real one.
      if (std::string folder = privateFolder(parent); isSafeToMap(folder)) return folder;
    } catch (const std::system_error&) {
      continue;
    }
  }
  errno = ENOTSUP;
  throwErrno("none of /dev/shm, /tmp and /var/tmp has a private folder on tmpfs, ext4 or XFS");
}

std::string sharedPath(const std::string& name) {
  return sharedFolder() + "/" + std::string(kPrefix) + fileNamePart(name);
}

Descriptor joinSharedFile(const std::string& path, size_t bytes) {
  constexpr int kPatience = 50;
  for (int attempt = 0; attempt < 2 * kPatience; ++attempt) {
    if (struct stat status{}; lstat(path.c_str(), &status) == 0 && !isOursAlone(status)) {
      unlink(path.c_str());
    }
    Descriptor file(path, kOpenFlags | O_CREAT);
    if (!file) break;
    if (!lockByte(file, kMemberLock, Lock::Shared)) {
      if (errno != EAGAIN && errno != EACCES) break;
      // Someone is removing it. If that process has been stopped, we finish for it.
      if (attempt >= kPatience && isAt(file, path)) unlink(path.c_str());
      usleep(1000);
    } else if (isAt(file, path)) {
      errno = posix_fallocate(file.get(), 0, static_cast<off_t>(bytes));
      if (errno != 0) break;
      return file;
    }
  }
  throwErrno("cannot use " + path);
}

void removeIdleSharedFiles() {
  std::string folder;
  try {
    folder = sharedFolder();
  } catch (const std::system_error&) {
    return;
  }
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
    if (!std::string_view(entry->d_name).starts_with(kPrefix)) continue;
    const std::string path = folder + "/" + entry->d_name;
    const Descriptor file(path, kOpenFlags);
    if (file && setLock(file, F_WRLCK, 0, 0) && isAt(file, path)) unlink(path.c_str());
  }
}

bool lockByte(const Descriptor& file, off_t offset, Lock kind) {
  return setLock(file, kind == Lock::Shared ? F_RDLCK : F_WRLCK, offset, 1);
}

std::optional<off_t> findLock(const Descriptor& file, off_t begin, off_t end) {
  struct flock range{
      .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = begin, .l_len = end - begin};
  if (begin >= end || fcntl(file.get(), F_OFD_GETLK, &range) != 0 || range.l_type == F_UNLCK) {
    return std::nullopt;
  }
  return range.l_start;
}

}  // namespace cuwhy
