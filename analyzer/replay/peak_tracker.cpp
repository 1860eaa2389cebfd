#include "replay/peak_tracker.h"

#include <algorithm>
#include <numeric>

namespace cuwhy {
namespace {

uint64_t roundingOf(const format::BlockBegin& block, const Definitions& definitions) {
  if (!isRounded(block.kind)) return 0;
  const auto gpu = definitions.gpus.find(block.device);
  const uint64_t page = gpu != definitions.gpus.end() ? gpu->second.pageBytes : kUsualPageBytes;
  const uint64_t each = block.bytes / countOf(block);
  return (roundedByDriver(each, page) - each) * countOf(block);
}

uint64_t chargeOf(const format::Usage& usage, const PeakTracker::Extra& extra) {
  return usage.deviceBytes + usage.contextBytes + extra.rounding + extra.growth;
}

}  // namespace

PeakTracker::PeakTracker(const Replay& replay, std::vector<uint64_t> endTimes)
    : replay_(replay),
      endTimes_(std::move(endTimes)),
      living_(endTimes_.size()),
      processes_(endTimes_.size()) {
  std::iota(living_.begin(), living_.end(), 0);
  std::ranges::sort(living_, std::greater{}, [&](size_t process) { return endTimes_[process]; });
}

// The very first tensor may be the one that is refused.
void PeakTracker::onCall(const ProcessState& now, const CallEvent& call) {
  const CallDefinition* failed = call.status != 0 ? call.definitionIn(now.definitions) : nullptr;
  if (failed != nullptr && failed->api == format::Api::Framework)
    processes_[now.index].hasTensors = true;
}

void PeakTracker::onBlockBegin(const ProcessState& now, const LiveBlock& live) {
  const format::BlockBegin& block = live.block;
  if (block.kind == format::BlockKind::Tensor) {
    Process& process = processes_[now.index];
    // A tensor lies in memory that is counted already, so it matters only if it sets a record.
    if (process.hasTensors && !process.hasGrown && !peak_.isInGap &&
        useOf(now.index, block.device).first &&
        now.blocks.usage(block.device).tensorBytes <=
            std::min(process.peakTensors, peak_.tensorBytes))
      return;
    process.hasTensors = true;
    process.hasGrown = false;
  } else if (block.kind == format::BlockKind::PoolBlock) {
    useOf(now.index, block.device).poolBlockBytes += block.bytes;
  } else if (!occupiesDevice(block.kind) && !isContext(block.kind)) {
    return;
  }
  const auto device = static_cast<int>(Blocks::indexOf(block.device));
  Use& use = useOf(now.index, device);
  use.extra.rounding += roundingOf(block, now.definitions);
  if (!use.first) {
    use.first = block.origin;
    use.gpu = gpuOf(now.index, device);
  }
  notePeak(now, device, now.blocks.usage(device), false, block.origin);
}

void PeakTracker::onBlockEnd(const ProcessState& now, const LiveBlock& live, BlockFate fate) {
  const format::BlockBegin& block = live.block;
  if (block.kind == format::BlockKind::Tensor) return;
  Use& use = useOf(now.index, block.device);
  use.extra.rounding -= roundingOf(block, now.definitions);
  if (block.kind == format::BlockKind::PoolBlock) use.poolBlockBytes -= block.bytes;
  if (isContext(block.kind) && fate != BlockFate::Dropped) use.extra.growth = 0;
  count(use, {now.blocks.usage(block.device).deviceBytes, use.mostCharged});
}

void PeakTracker::onProcessBytes(const ProcessState& now, const format::ProcessBytes& shown) {
  processes_[now.index].hasGrown = true;
  uint64_t& growth = useOf(now.index, shown.device).extra.growth;
  growth = minusOrZero(shown.bytes, chargedTo(now.index, shown.device) - growth);
}

void PeakTracker::onGap(const ProcessState& now, const Gap& /*gap*/) {
  for (Use& use : processes_[now.index].uses) count(use, {0, use.mostCharged});
}

void PeakTracker::onOutline(const ProcessState& now, const format::Outline& outline) {
  notePeak(now, outline.device, {outline.peakBytes, outline.peakTensorBytes}, true, {});
}

uint64_t PeakTracker::chargedTo(size_t process, int device) const {
  return chargeOf(replay_.stateOf(process).blocks.usage(device), extraOf(process, device));
}

void PeakTracker::count(Use& use, Share share) {
  if (!use.first) return;
  totals_[use.gpu].bytes += share.bytes - use.counted.bytes;
  totals_[use.gpu].mostCharged += share.mostCharged - use.counted.mostCharged;
  use.counted = share;
}

void PeakTracker::notePeak(const ProcessState& now, int device, format::Usage own, bool isInGap,
                           const format::Origin& origin) {
  Process& process = processes_[now.index];
  if (own.deviceBytes > process.peak) process.peakDevice = device;
  process.peak = std::max(process.peak, own.deviceBytes);
  process.peakTensors = std::max(process.peakTensors, own.tensorBytes);
  // An outline has only the blocks' own bytes, so the rest is taken to be as it was last seen.
  Use& use = useOf(now.index, device);
  const format::Usage& usage = now.blocks.usage(device);
  use.mostCharged =
      std::max(use.mostCharged, own.deviceBytes + chargeOf(usage, use.extra) - usage.deviceBytes);
  count(use, {usage.deviceBytes, use.mostCharged});

  for (; !living_.empty() && endTimes_[living_.back()] < now.time; living_.pop_back()) {
    for (Use& ended : processes_[living_.back()].uses) count(ended, {});
  }
  const size_t gpu = use.first ? use.gpu : gpuOf(now.index, device);
  const uint64_t bytes = totals_[gpu].bytes - use.counted.bytes + own.deviceBytes;
  // Processes that live together may reach their peaks together the next time.
  const uint64_t cap = totals_[gpu].mostCharged - use.counted.mostCharged + use.mostCharged;
  if (cap > leastCap_.bytes) leastCap_ = {cap, device};
  // A pool grows before it is filled, so of equal peaks the fullest is shown.
  if (std::tuple(bytes, !isInGap, own.tensorBytes, use.poolBlockBytes) >
      std::tuple(peak_.bytes, !peak_.isInGap, peak_.tensorBytes, peak_.poolBlockBytes)) {
    peak_ = {bytes, {now.index, device, now.time}, own.tensorBytes, use.poolBlockBytes, isInGap,
             origin};
  }
}

std::vector<PeakTracker::Presence> PeakTracker::presentOn(const Moment& moment) const {
  std::vector<Presence> present;
  const size_t gpu = gpuOf(moment.process, moment.device);
  for (size_t index = 0; index < processes_.size(); ++index) {
    if (index != moment.process && endTimes_[index] < moment.time) continue;
    const std::vector<Use>& uses = processes_[index].uses;
    const auto used =
        std::ranges::count_if(uses, [](const Use& use) { return use.first.has_value(); });
    for (size_t device = 0; device < uses.size(); ++device) {
      if (const Use& use = uses[device]; use.first && use.gpu == gpu)
        present.push_back({index, static_cast<int>(device), *use.first, used > 1});
    }
  }
  return present;
}

size_t PeakTracker::idleGpusBeside(const Moment& moment) const {
  const std::string_view host = replay_.processes()[moment.process].header().file.host;
  std::set<size_t> idle;
  for (size_t index = 0; index < processes_.size(); ++index) {
    const ProcessReader& reader = replay_.processes()[index];
    if (reader.header().file.host != host) continue;
    for (const auto& [device, gpu] : reader.definitions().gpus) idle.insert(gpuOf(index, device));
  }
  idle.erase(gpuOf(moment.process, moment.device));
  for (const Process& process : processes_) {
    for (const Use& use : process.uses) {
      if (use.first) idle.erase(use.gpu);
    }
  }
  return idle.size();
}

PeakTracker::Use& PeakTracker::useOf(size_t process, int device) const {
  std::vector<Use>& uses = processes_[process].uses;
  const size_t index = Blocks::indexOf(device);
  if (index >= uses.size()) uses.resize(index + 1);
  return uses[index];
}

size_t PeakTracker::gpuOf(size_t process, int device) const {
  const ProcessReader& reader = replay_.processes()[process];
  const std::string uuid = reader.definitions().uuidOf(device);
  const std::string name =
      reader.header().file.host + (uuid.empty() ? std::to_string(device) : uuid);
  const size_t number = gpuNumbers_.try_emplace(name, gpuNumbers_.size()).first->second;
  totals_.resize(gpuNumbers_.size());
  return number;
}

}  // namespace cuwhy
