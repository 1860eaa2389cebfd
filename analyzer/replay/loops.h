// What the loop trackers found: in the process that was refused memory, or else in any process.
#pragma once

#include "replay/cache_tracker.h"
#include "replay/join_tracker.h"
#include "replay/loop_tracker.h"
#include "replay/read_sizes.h"
#include "replay/snapshot.h"

namespace cuwhy {

// By process and device.
using LoopTrackers = std::map<std::pair<size_t, int>, LoopTracker>;

// Follows the process that was refused memory.
class RefusalTrackers {
 public:
  // Subscribes them, so this must outlive the pass.
  RefusalTrackers(Replay& replay, const Moment& moment, bool isSimulated);

  // When the replay is just before the refusal.
  void addFindings(const SnapshotRequest& request, Symbols& symbols, Facts& facts);

 private:
  const ProcessState& process_;
  LoopTracker loops_;
  JoinTracker joins_;
  CacheTracker caches_;
  ReadSizeTracker readSizes_;
};

// Before the first backward pass, only the models' modes tell a teacher from an evaluation. Needs
// the models.
void settleFirstPhase(Facts& facts);

// When it has ended. Needs the processes' peaks.
void addFastestLeak(const LoopTrackers& trackers, Symbols& symbols, Facts& facts);

// What that leak can reach. Needs the memory table.
void addLeakLimit(const Definitions& definitions, Facts& facts);

}  // namespace cuwhy
