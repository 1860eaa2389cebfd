#include "cli/output_file.h"

#include <filesystem>

#include "common/file.h"
#include "read/input_error.h"

namespace cuwhy {

OutputFile::OutputFile(std::string path, std::string_view mark) : path_(std::move(path)) {
  if (path_.empty() || path_ == "-") return;
  std::error_code error;
  const auto status = std::filesystem::status(path_, error);
  if (is_regular_file(status)) {
    const std::string start = readAt(Descriptor(path_, O_RDONLY), 0, 1024);
    if (std::filesystem::file_size(path_, error) != 0 && start.find(mark) == std::string::npos) {
      throw InputError(
          path_ + " exists, and this command did not write it; remove it, or choose another name");
    }
  }
  if ((is_regular_file(status) || !exists(status)) && !path_.starts_with("/dev/std"))
    draft_ = realPath(path_) + "." + std::to_string(getpid()) + ".part";
  stream_ =
      std::fopen(draft_.empty() ? path_.c_str() : draft_.c_str(), draft_.empty() ? "we" : "wxe");
  if (stream_ == nullptr) throwErrno("cannot write to " + path_);
}

OutputFile::~OutputFile() {
  if (stream_ != stdout) std::fclose(stream_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

void OutputFile::finish(std::string_view rest) {
  std::fwrite(rest.data(), 1, rest.size(), stream_);
  if (std::fflush(stream_) != 0 || std::ferror(stream_) != 0 ||
      (!draft_.empty() && std::rename(draft_.c_str(), realPath(path_).c_str()) != 0)) {
    throwErrno("cannot write to " + (stream_ == stdout ? "standard output" : path_));
  }
}

}  // namespace cuwhy
