// Which operator is running, and in which run of a graph or under which gradient tape.
#pragma once

#include <cstdint>
#include <string_view>

namespace cuwhy::tensorflow {

// The start of the profiler's note on the thread.
struct Operator {
  std::string_view name;
  int64_t step = 0;  // differs for each run of a graph; 0 where XLA has compiled it
};

// Empty where the note is laid out otherwise.
Operator runningOperator(const void* library);

// For its Origin. Call it once for each tensor.
uint16_t flagsOfNextTensor(const void* library, bool hasLine);

}  // namespace cuwhy::tensorflow
