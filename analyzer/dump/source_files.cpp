#include "dump/source_files.h"

#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "common/secrets.h"

namespace cuwhy {
namespace {

bool isEditedSinceBuild(const std::string& file, const std::string& program) {
  std::error_code error;
  const auto built = std::filesystem::last_write_time(program, error);
  return !error && std::filesystem::last_write_time(file, error) > built;
}

}  // namespace

std::string quoteLine(std::istream&& lines, int wanted) {
  constexpr size_t kLongestQuote = 200;
  std::string text;
  for (int line = 1; line <= wanted; ++line) {
    if (!std::getline(lines, text)) return "";
  }
  text.erase(0, text.find_first_not_of(" \t"));
  text.erase(text.find_last_not_of(" \t\r") + 1);
  return maskSecrets(text, TextKind::Source).substr(0, kLongestQuote);
}

uint64_t changeTimeOf(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return 0;
  return static_cast<uint64_t>(status.st_ctim.tv_sec) * 1'000'000'000 +
         static_cast<uint64_t>(status.st_ctim.tv_nsec);
}

const std::string& SourceFiles::line(const std::string& file, int number, uint64_t loadTime,
                                     const std::string& program) {
  const auto [found, isNew] = lines[file].try_emplace(number);
  std::string& text = found->second;
  if (!isNew) return text;
  if (const auto original = originals.find(file); original != originals.end()) {
    text = quoteLine(std::istringstream(original->second), number);
  } else if (changeTimeOf(file) != 0) {
    text = quoteLine(std::ifstream(file), number);
    if (changeTimeOf(file) > loadTime || isEditedSinceBuild(file, program)) {
      text.clear();
      changed.insert(file);
    }
  }
  return text;
}

}  // namespace cuwhy
