// Parts that the terminal report and the page share.
#pragma once

#include "report/tensor_text.h"

namespace cuwhy {

// `facts.failure` must be set. `callers` is how many to add below its line.
Lines describeFailure(const Facts& facts, size_t callers);
Lines describeMemory(const Facts& facts, bool hasUnicode = true, size_t barWidth = 30);
Lines describeJob(const Facts& facts);

// With commas between them.
std::string joined(const Lines& words);

}  // namespace cuwhy
