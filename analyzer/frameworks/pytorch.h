// What a replay asks about PyTorch's stacks and settings. No rule may use it.
#pragma once

#include "frameworks/frameworks.h"

namespace cuwhy {

// Whether a native frame of this origin is in PyTorch's libraries.
bool isUnderPyTorch(const Definitions& definitions, const format::Origin& origin);

// The variable that configures its allocator in this environment, and its value.
std::pair<std::string, std::string> allocatorVariable(
    const std::map<std::string, std::string>& environment);

}  // namespace cuwhy
