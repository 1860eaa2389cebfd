// Everything that is needed to start a job.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "facts/fix.h"
#include "job/cap_plan.h"
#include "job/simulation.h"

namespace cuwhy {

struct RunOptions {
  std::string out;
  std::string runId;
  std::string maxLog;
  bool isQuiet = false;
  bool reachesRayWorkers = false;
  bool isSimulated = false;
  bool allowsWrites = false;
  bool allowsNetwork = false;
  SimulationOptions simulation;
  CapOptions cap;
};

struct JobSpec {
  // The same job with a fix's variables. Its values, such as a batch size, belong to the job's own
  // code, so only the caller can apply them.
  JobSpec with(const Change& change) const;

  RunOptions options;
  std::vector<std::string> command;
  std::map<std::string, std::optional<std::string>> environment;  // no value unsets a variable
};

}  // namespace cuwhy
