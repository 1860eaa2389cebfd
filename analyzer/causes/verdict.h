// What the rules have found.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "facts/facts.h"
#include "facts/fix.h"

namespace cuwhy {

enum class Cause : uint8_t {
#define CAUSE(name, id) name,
#include "causes/rules.def"
};

// As the JSON and the docs have it.
constexpr const char* idOf(Cause cause) {
  constexpr std::array kIds{
#define CAUSE(name, id) id,
#include "causes/rules.def"
  };
  return kIds[static_cast<size_t>(cause)];
}

enum class Confidence : uint8_t {
  Proven,    // the facts show it
  Likely,    // one cause fits best
  Possible,  // several fit
};

constexpr const char* nameOf(Confidence confidence) {
  return std::array{"proven", "likely", "possible"}[static_cast<size_t>(confidence)];
}

struct Finding {
  Confidence confidence = Confidence::Possible;
  Text summary;  // a clause without a full stop
  Texts evidence;
  std::vector<Fix> fixes;
  std::string argument;          // of the failed call, where one is to blame
  bool showsMemory = false;      // even a brief report has the memory table and the holders
  Cause cause = Cause::Unknown;  // set from the rule's row
};

// Something that did not end the job, but that its owner should know.
struct Warning {
  std::string kind;
  Text text;
};

struct Verdict : Finding {
  std::vector<Finding> alternatives;  // of other causes, the likeliest first
  std::vector<Warning> warnings;
  bool showsKernels = false;   // the last kernels and the driver's log matter
  bool showsSegments = false;  // the pool's layout does
};

// Tries every rule of rules.def.
Verdict judge(const Facts& facts);

// The findings of all the rules that can be a verdict, in their order, but for the fallbacks.
std::vector<Finding> findProblems(const Facts& facts);

// For a job that was not refused memory.
std::optional<Warning> warnOfLeak(const Facts& facts);

// For a job that is still running: empty while the loop may only be filling a list that it needs.
std::optional<Warning> warnOfRunningLeak(const Facts& facts);

}  // namespace cuwhy
