// What is worth asking only once a call has failed.
#pragma once

#include <string>

#include "cuda/hooked_call.h"

namespace cuwhy {

// A format::FailureDetail and its texts.
std::string describeFailure(HookedCall& call, int status, const void* failedKernel);

}  // namespace cuwhy
