// Whether words that no table knows are an error of the GPU.
#pragma once

#include "facts/facts.h"
#include "facts/framework.h"

namespace cuwhy {

// That list of every framework's. frameworks/frameworks.cpp defines this.
const GpuWords::List& frameworksWords(GpuWords::List GpuWords::* list);

// Whether they name CUDA, one of its libraries, a kernel or the GPU. A folder or a data file with
// such a name does not count.
bool namesGpu(std::string_view words);

// Such as AMD's HIP, Apple's MPS, Vulkan or OpenCL.
bool namesOtherGpuApi(std::string_view words);

// By the start of a line.
bool isWarning(std::string_view lead);

// By its message, or by the code that raised it.
bool isAboutGpu(const Exception& exception);

struct UnknownGpuError {
  size_t place = 0;
  ErrorReport report;
};

// The last line of a log that reports a failure and names the GPU or a lack of memory. Without one,
// the last that says only that a server's worker has ended.
std::optional<UnknownGpuError> findUnknownGpuError(const SearchText& log, bool takesWarnings);

}  // namespace cuwhy
