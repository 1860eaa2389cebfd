// What a launcher, a shell or any other parent prints when its child has ended. That is never the
// job's own error.
#pragma once

#include <optional>
#include <span>

#include "dump/frame.h"
#include "facts/error_report.h"

namespace cuwhy {

// The exceptions that say only that a child has ended.
std::span<const MessageForm> launcherMessages();

// With neither a signal nor an exit code, the text says only that the process has gone.
struct ReportedEnd {
  size_t place = 0;
  std::optional<int> signal;
  std::optional<int> exitCode;
  std::optional<int> rank;
  bool isFirst = true;  // no other process is reported to have failed before it
};

// The report that says most about why the job ended.
std::optional<ReportedEnd> findReportedEnd(const SearchText& text);

// Whether the innermost frame only waits for another process.
bool waitsForChild(const Stack& stack, const Messages& messages);

// The rest is for the rows in each framework's file.

bool readChildsEnd(const SearchText& text, const SearchText& around, ErrorReport& report);

constexpr MessageForm ofChild(std::string_view phrase) {
  return {phrase, 0, ErrorKind::ChildEnded, readChildsEnd};
}

}  // namespace cuwhy
