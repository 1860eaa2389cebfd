// The memory table and the holders of one GPU at one moment.
#pragma once

#include "dump/symbols.h"
#include "facts/facts.h"
#include "replay/earlier_names.h"
#include "replay/model_parts.h"
#include "replay/peak_tracker.h"
#include "replay/pools.h"

namespace cuwhy {

struct SnapshotRequest {
  Moment moment;
  format::FailureDetail sample;          // what the driver said of the GPU then, if anything
  std::optional<format::Origin> failed;  // where the job was, if it failed then
  std::optional<format::CapRefusal> capRefusal;
  bool isRefusal = false;
  bool isTensorRefusal = false;
};

class Snapshot : public ReplayObserver {
 public:
  // Subscribe it to the moment's process, and `peaks` to all.
  Snapshot(const SnapshotRequest& request, const Replay& replay, const PeakTracker& peaks);

  // When the replay has reached the moment.
  void take();
  // When it is past the interpreter's names too.
  void finish(Symbols& symbols, Facts& facts);

 private:
  void onBlockEnd(const ProcessState& now, const LiveBlock& live, BlockFate fate) override;
  void onTensorName(const ProcessState& now, const TensorName& name) override;
  void onArrayShape(const ProcessState& now, const ArrayShape& array) override;
  void onModuleName(const ProcessState& now, const ModuleName& module) override;
  void onModel(const ProcessState& now, const Model& model) override;
  void onFrameworkVersion(const ProcessState& now, const std::string& version) override;
  void onKeeper(const ProcessState& now, const KeptTensors& kept) override;
  void takeJobProcesses();
  void addBlocksInFlight();
  std::optional<double> forwardProgress();

  const SnapshotRequest request_;
  const Replay& replay_;
  const PeakTracker& peaks_;
  const ProcessState& process_ = replay_.stateOf(request_.moment.process);
  const Definitions& definitions_ = process_.definitions;
  CodeRoles& roles_ = process_.roles;
  StepTracker steps_;  // as of the moment
  bool isTaken_ = false;
  Memory memory_;
  HeldBlocks held_;
  ArrayShapes arrayShapes_{held_};
  std::vector<std::pair<ArrayShape, uint64_t>> earlierParts_;  // with their times
  Pools pools_;
  EarlierNames earlierNames_;
  uint64_t trainableBytes_ = 0;
  std::string frameworkVersion_;
  std::map<uint64_t, Model> models_;
  // Modules come in the order of their definition, and then their model.
  std::map<uint64_t, std::pair<uint64_t, size_t>>
      modulePlaces_;  // its model, and how many leaves lie up to it
  NamedParts unplacedModules_;
  std::map<uint64_t, NamedParts> partsByModel_;
  std::map<uint64_t, size_t> leafCounts_;
  std::vector<std::pair<JobProcess, format::Origin>> jobProcesses_;
  size_t idleGpus_ = 0;
  Bytes measuredContext_;
  uint64_t chargedToProcess_ = 0;  // by a cap
  uint64_t chargedToSiblings_ = 0;
};

Bytes totalBytesOf(const Definitions& definitions, int device);

}  // namespace cuwhy
