#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace cuwhy {

enum class Confidence : uint8_t {
  Proven,    // the recording shows it
  Likely,    // one cause fits best
  Possible,  // several fit; the others are the alternatives
};

struct Fix {
  std::string text;
  std::map<std::string, std::string> environment;
  std::map<std::string, double> values;  // the numbers in the text, for scripts
};

// Something that did not end the job, but that its owner should know.
struct Warning {
  std::string kind;
  std::string text;
};

struct Verdict {
  std::string cause;
  Confidence confidence = Confidence::Possible;
  std::string summary;  // a clause without a full stop
  std::vector<std::string> evidence;
  std::vector<Fix> fixes;
  std::vector<std::string> alternatives;
  std::string argument;  // of the failed call, where one is to blame
  std::vector<Warning> warnings;
};

constexpr const char* nameOf(Confidence confidence) {
  if (confidence == Confidence::Proven) return "proven";
  return confidence == Confidence::Likely ? "likely" : "possible";
}

}  // namespace cuwhy
