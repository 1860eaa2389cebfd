// A log's lines, without what terminals, launchers, loggers and Markdown have put around them.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace cuwhy {

struct LogLine {
  std::string text;  // UTF-8
  std::optional<int> rank;
};

std::vector<LogLine> cleanLines(const std::string& log);

}  // namespace cuwhy
