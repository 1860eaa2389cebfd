// What cuwhy tells people about a job. The answer comes first, and the brief form fits one screen.
#pragma once

#include "causes/verdict.h"
#include "facts/facts.h"
#include "report/document.h"

namespace cuwhy {

enum class Detail : uint8_t {
  Brief,  // under a job's own output
  Full,   // with the machine, its libraries and the whole stack
  Page,   // also with the failed call's arguments
};

Document reportOf(const Facts& facts, const Verdict& verdict, Detail detail);

// What `cuwhy run` prints for a job that succeeded.
Texts successLines(const Facts& facts, const Verdict& verdict);

// What a rank's launcher prints when another has the job's report.
Text otherRankLine(const Facts& facts);

// The run's folder, from the current one if it lies inside it.
std::string dumpPath(const Facts& facts);

// Of the facts of one region.
Document regionReport(const Facts& facts);

}  // namespace cuwhy
