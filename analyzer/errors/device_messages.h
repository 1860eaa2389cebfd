// The messages that say the GPU or its driver is absent, not ready, or unfit for a kernel.
#pragma once

#include <span>

#include "errors/messages.h"
#include "facts/error_report.h"

namespace cuwhy {

std::span<const MessageForm> deviceMessages();

// The rest is for the rows in each framework's file.

// The first capability in the message is the least that will do.
bool readLeastCapability(const SearchText& text, const SearchText& around, ErrorReport& report);
std::optional<uint64_t> countAfter(const SearchText& text, const char* lead);

constexpr MessageForm unavailable(std::string_view words) {
  return errorOrWarning(words, 2, ErrorKind::CudaUnavailable);
}

}  // namespace cuwhy
