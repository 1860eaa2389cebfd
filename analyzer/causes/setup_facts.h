// Questions about the job's set-up that several causes ask.
#pragma once

#include <optional>
#include <string>

#include "facts/facts.h"

namespace cuwhy {

// Whether the status of the failed call, or of the call that failed inside it, ends with one of
// these.
bool failedWith(const Facts& facts, std::initializer_list<const char*> endings);

// These may be null.
const Library* findLibrary(const Facts& facts, const char* name);
const Gpu* gpuOfFailure(const Facts& facts);

// CUDA_VISIBLE_DEVICES in the process that failed.
std::optional<std::string> visibleDevices(const Facts& facts);

// The first two numbers in it; zeros if there are none.
std::pair<int, int> parseVersion(const std::string& version);

// The variable that configures PyTorch's allocator in this environment, and its value.
std::pair<std::string, std::string> allocatorVariable(
    const std::map<std::string, std::string>& environment);
// With `option`, "key:value", in the place of any other value for that key.
std::string withOption(const std::string& options, const std::string& option);

}  // namespace cuwhy
