// The one file that a process maps. What is stored in it survives SIGKILL.
//
// A store into a mapped file can raise SIGBUS, so the file lives only on a filesystem where
// reserved space rules that out, and it never shrinks. No descriptor is kept: jobs close them.
#pragma once

#include <cstddef>
#include <string>

namespace cuwhy {

class RingFile {
 public:
  // Creates `stem`.ring, or a file in the spool whose path is in `stem`.live. Address space is
  // set aside for `limit` bytes, so that pointers into the file stay valid as it grows.
  // Throws std::system_error.
  RingFile(const std::string& stem, size_t bytes, size_t limit);

  char* data() const { return data_; }
  size_t size() const { return size_; }

  bool growTo(size_t bytes);

  // Moves a spooled ring into the dump, for a process that has no launcher to do it.
  void unspool() const;
  // False if it lies in the dump already, or cannot be copied there.
  bool copyHome() const;

 private:
  std::string stem_;
  std::string path_;
  char* data_ = nullptr;
  size_t size_;
  size_t limit_;
};

}  // namespace cuwhy
