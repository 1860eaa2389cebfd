// The part of a pasted text or a log, of any length, that lies around its last error.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace cuwhy {

// Both are UTF-8, or in an encoding that keeps ASCII as it is.
struct LogExcerpt {
  std::string end;
  std::string aroundLastMark;  // empty if no mark occurs
};

// `path` is "-" for standard input. A mark is a phrase of eight characters or more, matched as a
// Passage does. Reads in constant memory. Throws InputError for an empty or a binary input.
LogExcerpt readLogExcerpt(const std::string& path, std::span<const std::string_view> marks);

}  // namespace cuwhy
