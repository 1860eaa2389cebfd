// How the launcher describes the simulated machine. Lists are separated by semicolons.
#pragma once

#include <algorithm>
#include <cstdint>
namespace cuwhy::sim {

constexpr const char* kLibrariesVariable = "CUWHY_SIM_LIBRARIES";  // the stand-ins' folder
constexpr const char* kRealVariable = "CUWHY_SIM_REAL";    // libraries that are not replaced
constexpr const char* kGpuVariable = "CUWHY_SIM_GPU";      // count bytes major minor SMs name
constexpr const char* kStateVariable = "CUWHY_SIM_STATE";  // the file of who holds what
constexpr const char* kHostVariable = "CUWHY_SIM_HOST";    // a number, for UUIDs of its own
constexpr const char* kNeighboursVariable = "CUWHY_SIM_NEIGHBOURS";  // gpu bytes name
constexpr const char* kFaultsVariable = "CUWHY_SIM_FAULTS";      // call status nth (0: every one)
constexpr const char* kVersionsVariable = "CUWHY_SIM_VERSIONS";  // library major minor patch
constexpr const char* kNotesVariable = "CUWHY_SIM_NOTES";        // where missing calls are listed
constexpr const char* kStrictVariable = "CUWHY_SIM_STRICT";

constexpr const char* kMissingNote = "missing";
constexpr int kMaxGpus = 16;

constexpr uint64_t contextBytes(uint64_t gpuBytes) {
  return std::min<uint64_t>(300, gpuBytes / 16 >> 20) << 20;
}

}  // namespace cuwhy::sim
