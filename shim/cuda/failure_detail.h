// What is worth asking only once a call has failed.
#pragma once

#include <string>

#include "record/log.h"

namespace cuwhy {

enum class Ask : uint8_t { Nothing, ContextStatus, FreeMemory };

struct FailureDescription {
  std::string tail;  // a format::FailureDetail and its texts
  int contextStatus = 0;
};

// `anchor` picks the driver, and may be null.
FailureDescription describeFailure(Log& log, const void* anchor, int device, Ask ask,
                                   const void* failedKernel);

}  // namespace cuwhy
