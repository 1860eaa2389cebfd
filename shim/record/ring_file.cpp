#include "record/ring_file.h"

#include <sys/file.h>
#include <sys/mman.h>

#include "common/file.h"
#include "common/folders.h"
#include "common/settings.h"
#include "format/files.h"
#include "record/harmless.h"

namespace cuwhy {
namespace {

[[noreturn]] void abandon(const std::string& path, const std::string& what) {
  {
    const KeepErrno keepErrno;
    unlink(path.c_str());
  }
  throwErrno(what);
}

}  // namespace

RingFile::RingFile(const std::string& stem, size_t bytes, size_t limit)
    : stem_(stem), path_(stem + std::string(format::kRingSuffix)), size_(bytes), limit_(limit) {
  const bool spooled = !isSafeToMap(stem.substr(0, stem.rfind('/')));
  if (spooled) {
    path_ = spoolFolder() + "/" + std::to_string(wallClock()) + "-" + std::string(baseName(path_));
  }

  const Descriptor file(path_, O_RDWR | O_CREAT | O_EXCL);
  if (!file) throwErrno("cannot create " + path_);
  void* mapping = MAP_FAILED;
  errno = posix_fallocate(file.get(), 0, static_cast<off_t>(bytes));
  if (errno == 0) mapping = mmap(nullptr, limit, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (mapping == MAP_FAILED) abandon(path_, "cannot reserve " + path_);
  data_ = static_cast<char*>(mapping);

  // The mapping keeps this lock until the process ends or execs, and no child inherits it:
  // a reader that finds the lock knows that the process is still running.
  madvise(mapping, limit, MADV_DONTFORK);
  struct flock lock{};
  lock.l_type = F_WRLCK;
  fcntl(file.get(), F_OFD_SETLK, &lock);

  if (spooled && !replaceFile(stem + std::string(format::kSpooledSuffix), path_)) {
    abandon(path_, "cannot write beside " + stem);
  }
}

bool RingFile::growTo(size_t bytes) {
  if (bytes > limit_) return false;
  const HarmlessIo harmless;
  const Descriptor file(path_, O_RDWR);
  if (!file || posix_fallocate(file.get(), 0, static_cast<off_t>(bytes)) != 0) return false;
  size_ = bytes;
  return true;
}

bool RingFile::copyHome() const {
  const HarmlessIo harmless;
  const std::string home = stem_ + std::string(format::kRingSuffix);
  return path_ != home && replaceFile(home, {data_, size_});
}

void RingFile::unspool() const {
  if (!copyHome()) return;
  unlink((stem_ + std::string(format::kSpooledSuffix)).c_str());
  unlink(path_.c_str());
}

}  // namespace cuwhy
