// What other folders ask about PyTorch's stacks and settings.
#pragma once

#include "frameworks/frameworks.h"

namespace cuwhy {

bool isLoadingCheckpoint(const Stack& stack);
bool isInCheckpoint(const Stack& stack);
bool isInSharding(const Stack& stack);
bool isFileOfSharding(std::string_view file);  // of FSDP or ZeRO
bool isPinningMemory(const Stack& stack);
bool isInOptimizer(const Stack& stack);

// It may be in PyTorch, and is under no decorator or loop that is known to turn gradients off.
bool mayHaveGradientsOn(const Facts& facts);

// Whether a native frame of this origin is in PyTorch's libraries.
bool isUnderPyTorch(const Definitions& definitions, const format::Origin& origin);

// The variable that configures its allocator in this environment, and its value.
std::pair<std::string, std::string> allocatorVariable(
    const std::map<std::string, std::string>& environment);

// Whether the optimizer's step takes as much again as the trained parameters, for a moment.
bool stepTakesScratch(const Model& model, const Facts& facts);

}  // namespace cuwhy
