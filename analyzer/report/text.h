// Text for a terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "read/frame.h"

namespace cuwhy {

// With control characters and invalid UTF-8 written as escapes, so that a name from a job cannot
// steer the terminal.
std::string printable(std::string_view text);

// Breaks at spaces. A word that is longer than `width` stays whole.
std::vector<std::string> wrap(const std::string& text, size_t width);

// Quoted, if a shell would need that.
std::string shellWord(const std::string& text);

// Relative to `directory` if it lies inside it.
std::string shortPath(const std::string& path, const std::string& directory);

// The user's innermost frame; else the innermost that is outside NVIDIA's libraries. May be null.
const Frame* leadingFrame(const Stack& stack);

// "train.cpp:41 in forward"
std::string describeFrame(const Frame& frame, const std::string& directory);

// A C++ name without its parameters and template arguments.
std::string shortFunction(const std::string& function);

}  // namespace cuwhy
