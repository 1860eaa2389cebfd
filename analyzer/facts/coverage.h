// What the job ran on, and how much of it the recording covers.
#pragma once

#include "facts/facts.h"
#include "read/process_reader.h"

namespace cuwhy {

void addInventory(const Definitions& definitions, Facts& facts);

// `hasGap` is whether events were dropped from the middle of the process's run.
void addGaps(const ProcessReader& process, bool hasGap, Facts& facts);

// These two need the peaks.
void addLayerCoverage(const Definitions& definitions, const ProcessFacts& process, Facts& facts);
void compareVersions(Facts& facts);

}  // namespace cuwhy
