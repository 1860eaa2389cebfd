// What each process raised, and which of them failed first.
#pragma once

#include "dump/symbols.h"
#include "facts/facts.h"
#include "replay/process_scan.h"
#include "replay/replay.h"

namespace cuwhy {

// An exception also settles which of its process's failures were survived.
void addExceptions(const Replay& replay, std::vector<ProcessScan>& scans, Symbols& symbols,
                   Facts& facts);

// The first of the processes that did not end well to have stopped at a failure.
std::optional<size_t> findFailedProcess(Facts& facts, const std::vector<ProcessScan>& scans);

}  // namespace cuwhy
