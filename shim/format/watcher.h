// What a process asks the launcher's watcher, which reads NVML outside the job. One question goes
// over each connection. The answer comes once the watcher has sampled that GPU.
#pragma once

#include <cstdint>

namespace cuwhy::format {

enum class Occasion : uint32_t { BeforeContext, AfterContext, Refusal };

struct Question {
  Occasion occasion = Occasion::Refusal;
  char uuid[60] = {};
};

struct Answer {
  uint64_t contextBytes = 0;  // after a context; 0 if it could not be measured
};

}  // namespace cuwhy::format
