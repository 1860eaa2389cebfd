#include "facts/memory_replay.h"

#include <algorithm>
#include <numeric>

namespace cuwhy {

MemoryReplay::MemoryReplay(const RunReader& run, std::vector<uint64_t> endTimes)
    : run_(run), endTimes_(std::move(endTimes)), processes_(run.processes().size()) {}

void MemoryReplay::add(const RunReader::Item& item) {
  Process& process = processes_[item.process];
  const Event& event = item.event;
  if (event.source == Event::Source::Gap) {
    process.blocks.clear();
  } else if (event.record.header.type == format::RecordType::Call) {
    // The very first tensor may be the one that is refused.
    const auto call = event.record.as<format::Call>();
    const auto& calls = run_.processes()[item.process].definitions().calls;
    if (const auto found = call.status != 0 ? calls.find(call.definition) : calls.end();
        found != calls.end()) {
      process.hasTensors = process.hasTensors || found->second.api == format::Api::Framework;
    }
  } else if (event.record.header.type == format::RecordType::Outline) {
    const auto outline = event.record.as<format::Outline>();
    notePeak({item.process, outline.device, event.time},
             {outline.peakBytes, outline.peakTensorBytes}, true, {});
  } else if (const auto* begun = process.blocks.apply(event.record, [](auto& /*ended*/) {})) {
    const bool isTensor = begun->block.kind == format::BlockKind::Tensor;
    process.hasTensors = process.hasTensors || isTensor;
    const format::BlockKind kind = begun->block.kind;
    if (!isTensor && !format::occupiesDevice(kind) && !format::isContext(kind)) return;
    const int device = static_cast<int>(Blocks::indexOf(begun->block.device));
    process.firstUses.try_emplace(device, begun->block.origin);
    notePeak({item.process, device, event.time}, process.blocks.usage(device), false,
             begun->block.origin);
  }
}

void MemoryReplay::notePeak(const Moment& moment, format::Usage own, bool isInGap,
                            const format::Origin& origin) {
  Process& process = processes_[moment.process];
  if (own.deviceBytes > process.peak) process.peakDevice = moment.device;
  process.peak = std::max(process.peak, own.deviceBytes);
  process.peakTensors = std::max(process.peakTensors, own.tensorBytes);
  uint64_t bytes = own.deviceBytes;
  for (const Presence& other :
       processes_.size() > 1 ? presentOn(moment) : std::vector<Presence>{}) {
    if (other.process != moment.process)
      bytes += blocksOf(other.process).usage(other.device).deviceBytes;
  }
  if (std::tuple(bytes, !isInGap, own.tensorBytes) >
      std::tuple(peak_.bytes, !peak_.isInGap, peak_.tensorBytes)) {
    peak_ = {bytes, moment, own.tensorBytes, isInGap, origin};
  }
}

std::vector<MemoryReplay::Presence> MemoryReplay::presentOn(const Moment& moment) const {
  std::vector<Presence> present;
  const size_t gpu = gpuOf(moment.process, moment.device);
  for (size_t index = 0; index < processes_.size(); ++index) {
    if (index != moment.process && endTimes_[index] < moment.time) continue;
    const auto& firstUses = processes_[index].firstUses;
    for (const auto& [device, origin] : firstUses) {
      if (gpuOf(index, device) == gpu)
        present.push_back({index, device, origin, firstUses.size() > 1});
    }
  }
  return present;
}

size_t MemoryReplay::idleGpusBeside(const Moment& moment) const {
  const std::string_view host = run_.processes()[moment.process].header().file.host;
  std::set<size_t> visible;
  std::set<size_t> used{gpuOf(moment.process, moment.device)};
  for (size_t index = 0; index < processes_.size(); ++index) {
    const ProcessReader& reader = run_.processes()[index];
    if (reader.header().file.host != host) continue;
    for (const auto& [device, gpu] : reader.definitions().gpus)
      visible.insert(gpuOf(index, device));
    for (const auto& [device, origin] : processes_[index].firstUses)
      used.insert(gpuOf(index, device));
  }
  return static_cast<size_t>(
      std::ranges::count_if(visible, [&](size_t gpu) { return !used.contains(gpu); }));
}

size_t MemoryReplay::gpuOf(size_t process, int device) const {
  const auto [found, isNew] = processes_[process].gpus.try_emplace(device);
  if (isNew) {
    const ProcessReader& reader = run_.processes()[process];
    const std::string uuid = reader.definitions().uuidOf(device);
    const std::string name =
        reader.header().file.host + (uuid.empty() ? std::to_string(device) : uuid);
    found->second = gpuNumbers_.try_emplace(name, gpuNumbers_.size()).first->second;
  }
  return found->second;
}

}  // namespace cuwhy
