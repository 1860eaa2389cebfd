// The parts of the terminal report that are about code and tensors.
#pragma once

#include <string>
#include <vector>

#include "facts/facts.h"

namespace cuwhy {

using Lines = std::vector<std::string>;

// The user's line, quoted, and where in the libraries it led. `callers` is how many to add.
Lines describeStack(const Stack& stack, const Facts& facts, size_t callers);

// "in step 92, during backward"; empty if unknown.
std::string describePosition(const Facts& facts);

// "activation 4.20 GiB, parameter 475 MiB"
std::string describeCategories(const Facts& facts);

Lines describeHolders(const Facts& facts, size_t most, size_t width);
Lines describeLayers(const Facts& facts, size_t most);

}  // namespace cuwhy
