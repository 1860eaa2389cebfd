// The variables through which a user or the launcher configures the shim.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/size.h"

namespace cuwhy {

constexpr const char* kOutVariable = "CUWHY_OUT";
constexpr const char* kRunIdVariable = "CUWHY_RUN_ID";
constexpr const char* kMaxLogVariable = "CUWHY_MAX_LOG";
constexpr const char* kSpoolVariable = "CUWHY_SPOOL";
constexpr const char* kQuietVariable = "CUWHY_QUIET";

// Set by the launcher alone.
constexpr const char* kRunFolderVariable = "CUWHY_RUN_FOLDER";
constexpr const char* kLauncherVariable = "CUWHY_LAUNCHER_PID";
constexpr const char* kNotesVariable = "CUWHY_NOTES";

constexpr const char* kShimFileName = "libcuwhy.so";
constexpr const char* kDefaultOut = "cuwhy-runs";
constexpr uint64_t kDefaultMaxLog = 256 * kMiB;
constexpr uint64_t kSmallestMaxLog = kMiB;
constexpr uint64_t kUnlimited = uint64_t{1} << 62;

// Empty when the variable is unset.
std::string variable(const char* name);

// Throws std::invalid_argument with a sentence for the user.
uint64_t parseMaxLog(std::string_view text);

// CUWHY_RUN_ID, else the id that torchrun, Slurm or MPI gave the job, else empty.
std::string defaultRunId();

// NAME=value for the variables that bear on a GPU failure and hold no secret.
std::vector<std::string> allowListedVariables();

std::string hostName();

// Nanoseconds since 1970.
uint64_t wallClock();

}  // namespace cuwhy
