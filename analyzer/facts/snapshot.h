// The memory table and the holders of one GPU at one moment.
#pragma once

#include "facts/facts.h"
#include "facts/holders.h"
#include "facts/memory_replay.h"
#include "facts/step_tracker.h"
#include "read/symbols.h"

namespace cuwhy {

struct SnapshotRequest {
  Moment moment;
  format::FailureDetail sample;          // what the driver said of the GPU then, if anything
  std::optional<format::Origin> failed;  // where the job was, if it failed then
};

class Snapshot {
 public:
  Snapshot(const SnapshotRequest& request, const Definitions& definitions);

  // Give it every event of the run, each before `replay` has it.
  void watch(const RunReader::Item& item, const MemoryReplay& replay);

  void finish(const MemoryReplay& replay, Symbols& symbols, Facts& facts);

 private:
  void take(const MemoryReplay& replay);
  void addName(const format::RecordView& record);

  const SnapshotRequest request_;
  const Definitions& definitions_;
  CodeRoles roles_;
  StepTracker steps_;
  bool isTaken_ = false;
  Memory memory_;
  HeldBlocks held_;
};

Bytes totalBytesOf(const Definitions& definitions, int device);

}  // namespace cuwhy
