// The lines that a report quotes. A file that has changed since the job began may no longer have
// the statement that ran at that line, so it is not quoted.
#pragma once

#include <cstdint>
#include <istream>
#include <map>
#include <set>
#include <string>

namespace cuwhy {

// Nanoseconds since 1970; 0 if there is no such regular file. Unlike the time of modification, no
// tool can set it back.
uint64_t changeTimeOf(const std::string& path);

class SourceFiles {
 public:
  // Empty if it cannot be quoted. `program` is the binary that was built from the file, if any.
  const std::string& line(const std::string& file, int number, uint64_t loadTime,
                          const std::string& program = "");

  // By file: its text, as it is known to have been when the job loaded it.
  std::map<std::string, std::string> originals;

  std::map<std::string, std::map<int, std::string>> lines;  // all that have been asked for
  std::set<std::string> changed;
};

// Trimmed and masked. Empty if there is no such line.
std::string quoteLine(std::istream&& lines, int wanted);

}  // namespace cuwhy
