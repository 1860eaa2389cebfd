#include "record/summary.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace cuwhy {
namespace {

using format::RecordHeader;
using format::RecordType;

constexpr size_t kOutlinePoints = 256;

// The history has these too, but it may be overwritten or find no room.
bool isNeededByEveryReport(RecordType type) {
  return type == RecordType::Process || type == RecordType::Device ||
         type == RecordType::CallDefinition || type == RecordType::Cap ||
         type == RecordType::TensorPool || type == RecordType::Identity;
}

}  // namespace

[[gnu::noinline]] void Summary::fold(std::string_view records, bool isDropped) {
  Blocks& table = blocks_.table();
  if (isDropped && !std::exchange(followsTrends_, true)) {
    table.forEach([&](const Blocks::Entry& entry) { trends_.addLive(entry.block); });
  }
  std::unordered_map<uint32_t, std::string_view> lastCalls;
  std::pair<const uint32_t, std::string_view>* lastCall = nullptr;
  const auto onEnd = [&](Blocks::Entry& entry) {
    blocks_.onEnd(entry);
    if (isDropped) trends_.onEnd(entry.block);
  };
  const auto onFree = [&](Blocks::Entry& entry) {
    onEnd(entry);
    sample(entry.block.device);
  };
  // These are our own, and whole.
  for (const char* next = records.data(); next < records.data() + records.size();) {
    const auto& record = *reinterpret_cast<const RecordHeader*>(next);
    const std::string_view bytes(next, record.size);
    next += record.size;
    time_ = record.time;
    if (record.type == RecordType::BlockBegin) {
      const auto& block = reinterpret_cast<const format::BlockBegin&>(record);
      blocks_.onBegin(table.begin(block, onEnd));
      if (block.kind == format::BlockKind::Tensor) backwardRuns_.add(block.origin);
      if (isDropped) trends_.onBegin(block, backwardRuns_.count);
      sample(block.device);
    } else if (record.type == RecordType::BlockEnd) {
      table.end(reinterpret_cast<const format::BlockEnd&>(record), onFree);
    } else if (record.type == RecordType::Call) {
      const bool hasFailed = reinterpret_cast<const format::Call&>(record).status != 0;
      if (hasFailed) keepFailure({record, bytes});
      if (lastCall == nullptr || lastCall->first != record.thread) {
        lastCall = &*lastCalls.try_emplace(record.thread).first;
      }
      lastCall->second = hasFailed ? std::string_view() : bytes;
    } else if (record.type == RecordType::ContextEnd) {
      table.end(reinterpret_cast<const format::ContextEnd&>(record), onFree);
    } else if (isNeededByEveryReport(record.type)) {
      basicBytes_ += bytes.size();
      if (basicBytes_ < slots_.capacity() / 16) slots_.store(bytes);
    } else if (const uint32_t id = format::lateIdOf({record, bytes})) {
      slots_.define(id, bytes);
    } else if (record.size == 0) {
      break;
    }
  }

  blocks_.endChunk(time_);
  if (isDropped) trends_.endChunk();
  for (const auto& [thread, call] : lastCalls) keepLastCall(thread, call);
  saveOutlines();
  slots_.endChunk();
  slots_.header().foldedBackwardRuns = backwardRuns_.count;
}

void Summary::saveOutlines() {
  for (int device = 0; device < format::kMaxDevices; ++device) {
    format::Outline chunk = std::exchange(chunkOutlines_[static_cast<size_t>(device)], {});
    if (chunk.lowTensorBytes == format::kUnknown) continue;
    chunk.header.size = sizeof chunk;
    chunk.header.time = time_;
    chunk.device = device;
    extendOutline(outlines_[device], chunk);
  }
}

void Summary::keepFailure(const format::RecordView& record) {
  const auto call = record.as<format::Call>();
  // Past their share of the room, failures of one call and status share one site.
  decltype(failures_)::key_type key{call.definition, call.status, call.origin};
  if (!failures_.contains(key) && failureBytes_ > slots_.capacity() / 32) std::get<2>(key) = {};

  Site& site = failures_[key];
  if (site.last == 0) failureBytes_ += std::bit_ceil(record.bytes.size());
  slots_.replace(site.first == 0 ? site.first : site.last, record.bytes,
                 SummarySlots::Need::Essential);
}

// An empty record stands for a failure, which is kept anyway.
void Summary::keepLastCall(uint32_t thread, std::string_view record) {
  const Slot slot = record.empty() ? 0 : slots_.store(record);
  auto oldest = std::ranges::find(lastCalls_, thread, &std::pair<uint32_t, Slot>::first);
  if (oldest == lastCalls_.end() && lastCalls_.size() == format::kInFlightSlots)
    oldest = lastCalls_.begin();
  if (oldest != lastCalls_.end()) {
    slots_.vacate(oldest->second);
    lastCalls_.erase(oldest);
  }
  lastCalls_.emplace_back(thread, slot);
}

inline void Summary::sample(int device) {
  const format::Usage& usage = blocks_.table().usage(device);
  format::Outline& stretch = chunkOutlines_[Blocks::indexOf(device)];
  stretch.peakBytes = std::max(stretch.peakBytes, usage.deviceBytes);
  stretch.peakTensorBytes = std::max(stretch.peakTensorBytes, usage.tensorBytes);
  stretch.lowTensorBytes = std::min(stretch.lowTensorBytes, usage.tensorBytes);
}

void Summary::extendOutline(DeviceOutline& outline, const format::Outline& chunk) {
  if (outline.chunks++ % outline.chunksPerPoint == 0) {
    outline.points.push_back({chunk, slots_.store(format::bytesOf(chunk))});
  } else {
    merge(outline.points.back(), chunk);
  }
  if (outline.points.size() < kOutlinePoints || outline.chunks % outline.chunksPerPoint != 0) {
    return;
  }

  for (size_t i = 0; i < kOutlinePoints; i += 2) {
    merge(outline.points[i], outline.points[i + 1].outline);
    slots_.vacate(outline.points[i + 1].slot);
    outline.points[i / 2] = outline.points[i];
  }
  outline.points.resize(kOutlinePoints / 2);
  outline.chunksPerPoint *= 2;
}

void Summary::merge(Point& point, const format::Outline& later) {
  format::Outline& both = point.outline;
  both.header.time = later.header.time;
  both.peakBytes = std::max(both.peakBytes, later.peakBytes);
  both.peakTensorBytes = std::max(both.peakTensorBytes, later.peakTensorBytes);
  both.lowTensorBytes = std::min(both.lowTensorBytes, later.lowTensorBytes);
  slots_.replace(point.slot, format::bytesOf(both));
}

}  // namespace cuwhy
