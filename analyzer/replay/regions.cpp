#include "replay/regions.h"

namespace cuwhy {
namespace {

// A pool keeps what it has taken, so where there are tensors they decide.
void notePeakOf(Region& region, const ProcessState& now, int device) {
  const format::Usage usage = now.blocks.usage(device);
  if (region.time != 0 && std::pair(usage.tensorBytes, usage.deviceBytes) <=
                              std::pair(region.tensorBytes.value_or(0), region.bytes))
    return;
  region.bytes = usage.deviceBytes;
  region.tensorBytes = usage.tensorBytes != 0 ? Bytes(usage.tensorBytes) : std::nullopt;
  region.process = now.index;
  region.device = device;
  region.time = now.time;
}

}  // namespace

void RegionTracker::onMark(const ProcessState& now, const std::string& label, bool isEnd) {
  constexpr size_t kMostRegions = 10'000;
  std::vector<size_t>& open = open_[now.index];
  if (isEnd) {
    const auto known = numbers_.find(label);
    const auto last =
        std::find(open.rbegin(), open.rend(), known != numbers_.end() ? known->second : SIZE_MAX);
    if (last != open.rend()) open.erase(std::next(last).base());
    return;
  }
  if (!numbers_.contains(label) && regions_.size() == kMostRegions) return;
  const auto [number, isNew] = numbers_.try_emplace(label, regions_.size());
  if (isNew) regions_.push_back({label});
  Region& region = regions_[number->second];
  ++region.count;
  if (open.size() < kMostRegions) open.push_back(number->second);
  notePeakOf(region, now, 0);
  for (const auto& [device, gpu] : now.definitions.gpus) notePeakOf(region, now, device);
}

void RegionTracker::onBlockBegin(const ProcessState& now, const LiveBlock& live) {
  for (const size_t number : open_[now.index])
    notePeakOf(regions_[number], now, std::max<int>(live.block.device, 0));
}

// Their ends may be among what was dropped.
void RegionTracker::onGap(const ProcessState& now, const Gap& /*gap*/) { open_.erase(now.index); }

}  // namespace cuwhy
