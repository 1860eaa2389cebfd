// What each subcommand does, once its options are read. All throw InputError.
#pragma once

#include <string>

#include "export/call_log.h"
#include "fit/fit.h"
#include "job/run.h"

namespace cuwhy {

constexpr int kDoesNotFit = 1;
constexpr int kUnusableInput = 2;

struct CleanOptions {
  std::string out;
  size_t keep = 0;
  bool isDryRun = false;
};

struct Options {
  RunOptions run;
  FitOptions fit;
  FitOptions fix{.steps = 2};
  std::optional<std::string> card;
  std::optional<int> gpus;
  std::optional<std::string> search;
  LogOptions log;
  CleanOptions clean;
  std::vector<std::string> command;  // the job's
  bool isCapModeTyped = false;       // and not only inherited from the environment
  std::string input;
  std::string encoding;
  bool isJson = false;
  std::string output;
  std::string format;
  std::optional<int> rank;
  std::string python;
  std::string shell;
  std::string region;
  std::string secondInput;
  std::string mostGrowth;
};

void explain(const Options& options);
void watch(const Options& options);
void listCalls(const Options& options);
void reproduce(const Options& options);
void exportRun(const Options& options);
void cleanRuns(CleanOptions options);
void examine(const Options& options);
// These return the exit code.
int run(const Options& options);
int fit(const Options& options);
int fix(const Options& options);
int diff(const Options& options);

}  // namespace cuwhy
