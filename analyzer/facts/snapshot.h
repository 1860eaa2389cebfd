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
  std::optional<format::CapRefusal> capRefusal;
};

class Snapshot {
 public:
  Snapshot(const SnapshotRequest& request, const RunReader& run);

  // Give it every event of the run, each before `replay` has it.
  void watch(const RunReader::Item& item, const MemoryReplay& replay);

  void finish(const MemoryReplay& replay, Symbols& symbols, Facts& facts);

 private:
  void take(const MemoryReplay& replay);
  void takeTenants(const MemoryReplay& replay);
  void addName(const format::RecordView& record);

  const SnapshotRequest request_;
  const RunReader& run_;
  const Definitions& definitions_;
  CodeRoles roles_;
  StepTracker steps_;
  bool isTaken_ = false;
  Memory memory_;
  HeldBlocks held_;
  std::vector<std::pair<Tenant, format::Origin>> tenants_;
  size_t idleGpus_ = 0;
  Bytes measuredContext_;
  uint64_t chargedToProcess_ = 0;  // by a cap
  uint64_t chargedToSiblings_ = 0;
};

Bytes totalBytesOf(const Definitions& definitions, int device);

}  // namespace cuwhy
