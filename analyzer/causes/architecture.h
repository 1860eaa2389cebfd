// Which is the older, where a build has no kernels for a GPU.
#pragma once

#include "causes/verdict.h"

namespace cuwhy {

// New builds have dropped the GPUs below this compute capability.
constexpr int kOldestKeptCapability = 75;

struct ArchitectureGap {
  enum class Older : uint8_t { Gpu, Build, Unknown };

  Older older = Older::Unknown;
  Confidence confidence = Confidence::Possible;
  bool isByRange = false;  // the build's own capabilities are known, and the GPU is outside them
  Capabilities capabilities;
};

// Empty if nothing says that kernels are missing.
std::optional<ArchitectureGap> findArchitectureGap(const Facts& facts);

// The error, and the capabilities that are known.
Texts describeGap(const ArchitectureGap& gap, const Facts& facts);

// For a GPU of that capability.
Fix compileFor(int capability, const Facts& facts);
Fix rebuildEngine(const Facts& facts);

}  // namespace cuwhy
