// The messages about the host's RAM, its shared memory, Windows's page file, and time-outs between
// ranks.
#pragma once

#include <span>
#include <string_view>

#include "facts/error_report.h"

namespace cuwhy {

std::span<const MessageForm> hostMessages();

// Whether an error of this kind says nothing about the GPU.
bool isOfHost(ErrorKind kind);

// By the paths and names in a text.
Platform platformIn(std::string_view text);

// The rest is for the rows in each framework's file.

// "you tried to allocate 900 bytes", "buffer of size 900"
bool readRamRequest(const SearchText& whole, const SearchText& around, ErrorReport& report);

}  // namespace cuwhy
