// Follows what each process of a run holds, and their sum on each GPU.
#pragma once

#include "replay/replay.h"

namespace cuwhy {

// One process's view of one GPU, just after the event at `time`.
struct Moment {
  size_t process = 0;
  int device = 0;
  uint64_t time = 0;
};

struct GpuPeak {
  uint64_t bytes = 0;
  Moment moment;
  uint64_t tensorBytes = 0;
  uint64_t poolBlockBytes = 0;
  bool isInGap = false;  // only its height is known
  format::Origin origin;
};

// The least cap under which the job would have been refused nothing, and the GPU that needs it.
struct LeastCap {
  uint64_t bytes = 0;
  int device = 0;
};

class PeakTracker : public ReplayObserver {
 public:
  // `endTimes` says when each process's memory went back to the driver.
  PeakTracker(const Replay& replay, std::vector<uint64_t> endTimes);

  uint64_t peakOf(size_t process) const { return processes_[process].peak; }

  int peakDeviceOf(size_t process) const { return processes_[process].peakDevice; }
  uint64_t peakTensorsOf(size_t process) const { return processes_[process].peakTensors; }
  bool hasTensors(size_t process) const { return processes_[process].hasTensors; }

  // The job's greatest use of any one GPU; of such moments, the one with the most in tensors.
  const GpuPeak& peak() const { return peak_; }

  const LeastCap& leastCap() const { return leastCap_; }

  // What a process holds of a GPU beside the bytes of its blocks and of its new contexts.
  struct Extra {
    uint64_t rounding = 0;
    uint64_t growth = 0;  // of its contexts
  };
  Extra extraOf(size_t process, int device) const { return useOf(process, device).extra; }
  // With those: all that a cap counts.
  uint64_t chargedTo(size_t process, int device) const;

  // A process that has used the GPU of some moment, and is still alive.
  struct Presence {
    size_t process = 0;
    int device = 0;  // its own number for it
    format::Origin firstUse;
    bool usesAnotherGpu = false;
  };
  // The moment's own process is among them once it has a context there.
  std::vector<Presence> presentOn(const Moment& moment) const;
  // How many GPUs the job can see on that host and has never used.
  size_t idleGpusBeside(const Moment& moment) const;

 private:
  // What processes hold of one GPU.
  struct Share {
    uint64_t bytes = 0;
    uint64_t mostCharged = 0;
  };

  // One process on one GPU.
  struct Use {
    uint64_t poolBlockBytes = 0;  // in the driver's own pools
    Extra extra;
    uint64_t mostCharged = 0;
    std::optional<format::Origin> first;
    size_t gpu = 0;  // from the first use on
    Share counted;   // its part of that GPU's total
  };

  struct Process {
    uint64_t peak = 0;
    uint64_t peakTensors = 0;
    int peakDevice = 0;
    bool hasTensors = false;
    bool hasGrown = false;  // in its contexts, since its last tensor
    std::vector<Use> uses;  // by device
  };

  void onCall(const ProcessState& now, const CallEvent& call) override;
  void onBlockBegin(const ProcessState& now, const LiveBlock& live) override;
  void onBlockEnd(const ProcessState& now, const LiveBlock& live, BlockFate fate) override;
  void onProcessBytes(const ProcessState& now, const format::ProcessBytes& shown) override;
  void onGap(const ProcessState& now, const Gap& gap) override;
  void onOutline(const ProcessState& now, const format::Outline& outline) override;

  Use& useOf(size_t process, int device) const;
  // The same number for one GPU in every process.
  size_t gpuOf(size_t process, int device) const;
  void count(Use& use, Share share);
  void notePeak(const ProcessState& now, int device, format::Usage own, bool isInGap,
                const format::Origin& origin);

  const Replay& replay_;
  std::vector<uint64_t> endTimes_;
  std::vector<size_t> living_;  // the next to end is last
  mutable std::vector<Process> processes_;
  mutable std::map<std::string, size_t> gpuNumbers_;
  mutable std::vector<Share> totals_;  // by GPU, of the living processes
  GpuPeak peak_;
  LeastCap leastCap_;
};

}  // namespace cuwhy
