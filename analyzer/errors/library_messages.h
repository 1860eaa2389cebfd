// The messages that say a CUDA library is missing, or is of the wrong version.
#pragma once

#include <span>

#include "errors/messages.h"
#include "facts/error_report.h"

namespace cuwhy {

std::span<const MessageForm> libraryMessages();

// The rest is for the rows in each framework's file.

// The words before the version that is there, and before the one that is wanted.
struct VersionLeads {
  const char* library;
  const char* found;
  const char* wanted;
};

// False unless it finds both.
bool setVersions(const VersionLeads& leads, const SearchText& text, const SearchText& around,
                 ErrorReport& report);
// "8.9.4", or "(8, 9, 4)".
std::string leadingVersion(const SearchText& text);
bool readMissingFileAfter(const SearchText& text, const SearchText& around, ErrorReport& report);
// For common words, which count only if the file follows at once.
bool readMissingFileNext(const SearchText& text, const SearchText& around, ErrorReport& report);
bool readVersions(const SearchText& text, const SearchText& around, ErrorReport& report);

constexpr MessageForm missing(std::string_view words, decltype(MessageForm::read) read = nullptr,
                              int weight = 5) {
  return errorOrWarning(words, weight, ErrorKind::LibraryMissing, read);
}

constexpr MessageForm lacksToolkit(std::string_view words) {
  return errorOrWarning(words, 3, ErrorKind::ToolkitMissing);
}

}  // namespace cuwhy
