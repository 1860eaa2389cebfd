// What is worth asking only once a call has failed.
#pragma once

#include <string>

#include "record/log.h"

namespace cuwhy {

// A format::FailureDetail and its texts. `anchor` picks the driver, and may be null.
std::string describeFailure(Log& log, const void* anchor, int device, bool wantsFreeMemory,
                            const void* failedKernel);

}  // namespace cuwhy
