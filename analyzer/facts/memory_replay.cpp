#include "facts/memory_replay.h"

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
             {outline.peakBytes, outline.peakTensorBytes}, true);
  } else if (const auto* begun = process.blocks.apply(event.record, [](auto& /*ended*/) {})) {
    const bool isTensor = begun->block.kind == format::BlockKind::Tensor;
    process.hasTensors = process.hasTensors || isTensor;
    if (!isTensor && !format::occupiesDevice(begun->block.kind)) return;
    const int device = static_cast<int>(Blocks::indexOf(begun->block.device));
    process.devices.insert(device);
    notePeak({item.process, device, event.time}, process.blocks.usage(device), false);
  }
}

void MemoryReplay::notePeak(const Moment& moment, format::Usage own, bool isInGap) {
  Process& process = processes_[moment.process];
  process.peak = std::max(process.peak, own.deviceBytes);
  process.peakTensors = std::max(process.peakTensors, own.tensorBytes);
  const auto siblings = siblingsOn(moment);
  const uint64_t bytes = std::accumulate(siblings.begin(), siblings.end(), own.deviceBytes);
  if (std::tuple(bytes, !isInGap, own.tensorBytes) >
      std::tuple(peak_.bytes, !peak_.isInGap, peak_.tensorBytes)) {
    peak_ = {bytes, moment, own.tensorBytes, isInGap};
  }
}

std::vector<uint64_t> MemoryReplay::siblingsOn(const Moment& moment) const {
  std::vector<uint64_t> held;
  for (size_t other = 0; other < processes_.size(); ++other) {
    if (other == moment.process || endTimes_[other] < moment.time) continue;
    for (const int device : processes_[other].devices) {
      if (nameOf(other, device) == nameOf(moment.process, moment.device)) {
        held.push_back(processes_[other].blocks.usage(device).deviceBytes);
      }
    }
  }
  return held;
}

// Two processes may give one GPU different numbers.
std::string MemoryReplay::nameOf(size_t process, int device) const {
  const ProcessReader& reader = run_.processes()[process];
  const auto gpu = reader.definitions().gpus.find(device);
  const bool hasUuid = gpu != reader.definitions().gpus.end() && !gpu->second.uuid.empty();
  return reader.header().file.host + (hasUuid ? gpu->second.uuid : std::to_string(device));
}

}  // namespace cuwhy
