// cuwhy's variables as they were when the shim loaded: a job may clear its environment or change
// directory long before it first calls CUDA.
#pragma once

#include <array>
#include <climits>

namespace cuwhy {

// Plain arrays: nothing to allocate at start-up, and nothing to destroy at exit.
struct Startup {
  bool isRead;
  bool hasCap;
  std::array<char, PATH_MAX> runFolder, notes, out, directory, cap, capGroup;
  std::array<char, 128> maxLog, launcherPid, launcherHost, watcher, capMode, capBudget;
};

const Startup& startup() noexcept;

}  // namespace cuwhy
