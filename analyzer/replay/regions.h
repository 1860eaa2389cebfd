// The peak of each stretch of a run that the job has labelled.
#pragma once

#include "replay/replay.h"

namespace cuwhy {

class RegionTracker : public ReplayObserver {
 public:
  // In the order of their first beginnings.
  const std::vector<Region>& regions() const { return regions_; }

 private:
  void onMark(const ProcessState& now, const std::string& label, bool isEnd) override;
  void onBlockBegin(const ProcessState& now, const LiveBlock& live) override;
  void onGap(const ProcessState& now, const Gap& gap) override;

  std::vector<Region> regions_;
  std::map<std::string, size_t> numbers_;
  std::map<size_t, std::vector<size_t>> open_;  // by process
};

}  // namespace cuwhy
