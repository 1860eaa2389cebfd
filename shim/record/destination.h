// Where this process records to.
//
// The variables are read as the shim loads: a job may clear its environment or change directory
// long before it first calls CUDA.
#pragma once

#include <cstdint>
#include <string>

namespace cuwhy {

struct Destination {
  std::string folder;
  uint64_t maxBytes = 0;
  uint32_t launcherPid = 0;
};

// Creates the run's folder if no launcher has. Throws std::system_error.
Destination findDestination();

// The launcher's notes file; empty without a launcher.
const char* notesPath() noexcept;

}  // namespace cuwhy
