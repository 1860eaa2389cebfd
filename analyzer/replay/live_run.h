// Follows a job while it runs. Each event is played once, so a look costs little however long the
// job has run.
#pragma once

#include <deque>
#include <functional>

#include "replay/earlier_names.h"
#include "replay/loops.h"

namespace cuwhy {

// The most that was in use in each stretch of the run so far. The stretches grow with it.
struct History {
  void add(uint64_t time, uint64_t bytes);

  uint64_t start = 0;
  uint64_t stretch = 50'000'000;
  std::vector<uint64_t> highest;
  uint64_t latest = 0;
};

class LiveRun {
 public:
  // With a launcher, only its processes are followed.
  explicit LiveRun(const Dump& dump, const LauncherRecord* launcher = nullptr);

  // Plays what there is, and goes on for as long as `look` gives true. Only `look` may ask the
  // rest.
  void follow(const std::function<bool()>& look) { replay_.follow(look); }

  const Dump& dump() const { return replay_.dump(); }
  bool isRunning() const;
  size_t processCount() const { return processes_.size(); }
  // And has not exited since.
  bool hasAllocated(size_t process) const {
    return processes_[process].peak != 0 &&
           processes_[process].state.reader.header().ending == format::Ending::Unknown;
  }
  // The running one that holds the most; empty before any has allocated.
  std::optional<size_t> fullestProcess() const;

  // One process's fullest GPU as it is now, with its position and its leak, but no holders.
  Facts factsOf(size_t process);
  void addHolders(Facts& facts);
  // Of its tensors, or of its allocations if it has none.
  const History& historyOf(size_t process) const { return processes_[process].history; }

 private:
  struct Process : ReplayObserver {
    explicit Process(const ProcessState& of) : state(of) {}

    void onCall(const ProcessState& now, const CallEvent& call) override;
    void onBlockBegin(const ProcessState& now, const LiveBlock& live) override;
    void onBlockEnd(const ProcessState& now, const LiveBlock& live, BlockFate fate) override;
    void onGap(const ProcessState& now, const Gap& gap) override;
    void onTrend(const ProcessState& now, const Trend& trend) override;
    void onGapEnd(const ProcessState& now) override;
    void onTensorName(const ProcessState& now, const TensorName& name) override;
    void onModuleName(const ProcessState& now, const ModuleName& module) override;
    void onProcessBytes(const ProcessState& now, const format::ProcessBytes& shown) override;
    void sample(const ProcessState& now);

    const ProcessState& state;
    std::map<int, LoopTracker> loops;  // by device
    int device = 0;                    // on which it has held the most
    uint64_t peak = 0;
    bool hasTensors = false;
    std::map<int, uint64_t> contextBytes;
    History history;
    EarlierNames names;
    decltype(HeldBlocks::modulePaths) modulePaths;
  };

  Replay replay_;
  Symbols symbols_;
  std::deque<Process> processes_;
};

}  // namespace cuwhy
