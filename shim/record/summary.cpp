#include "record/summary.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>

namespace cuwhy {
namespace {

using format::RecordHeader;
using format::RecordType;

constexpr size_t kGrowthStep = 32768;
constexpr size_t kOutlinePoints = 256;

void setType(char* slot, RecordType type) {
  // Only this thread's own order matters: the reader comes after its death.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  reinterpret_cast<RecordHeader*>(slot)->type = type;
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

// So that its slot can be used again by a record of another length.
std::string paddedForReuse(std::string_view record) {
  std::string padded(record);
  padded.resize(std::bit_ceil(padded.size()));
  reinterpret_cast<RecordHeader*>(padded.data())->size = static_cast<uint16_t>(padded.size());
  return padded;
}

}  // namespace

[[gnu::noinline]] void Summary::fold(std::string_view records) {
  std::unordered_map<uint32_t, std::string_view> lastCalls;
  std::pair<const uint32_t, std::string_view>* lastCall = nullptr;
  const auto onEnd = [&](Blocks::Entry& entry) {
    if (const Slot slot = std::exchange(entry.note, 0); slot != kUnsaved) vacate(slot);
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
      Blocks::Entry& begun = blocks_.begin(block, onEnd);
      begun.note = kUnsaved;
      unsaved_.push_back(&begun);
      if (block.kind == format::BlockKind::Tensor) backwardRuns_.add(block.origin);
      sample(block.device);
    } else if (record.type == RecordType::BlockEnd) {
      blocks_.end(reinterpret_cast<const format::BlockEnd&>(record), onFree);
    } else if (record.type == RecordType::Call) {
      const bool hasFailed = reinterpret_cast<const format::Call&>(record).status != 0;
      if (hasFailed) keepFailure({record, bytes});
      if (lastCall == nullptr || lastCall->first != record.thread) {
        lastCall = &*lastCalls.try_emplace(record.thread).first;
      }
      lastCall->second = hasFailed ? std::string_view() : bytes;
    } else if (record.type == RecordType::ContextEnd) {
      blocks_.end(reinterpret_cast<const format::ContextEnd&>(record), onFree);
    } else if (record.size == 0) {
      break;
    }
  }

  saveBlocks();
  for (const auto& [thread, call] : lastCalls) keepLastCall(thread, call);
  saveOutlines();
  header().foldedBackwardRuns = backwardRuns_.count;
}

// Most blocks end within their chunk, and never reach the file.
void Summary::saveBlocks() {
  for (Blocks::Entry* entry : unsaved_) {
    if (entry->note == kUnsaved) entry->note = store(format::bytesOf(entry->block));
  }
  unsaved_.clear();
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

Summary::Slot Summary::store(std::string_view record) {
  const auto wanted = format::load<RecordHeader>(record);
  const Slot slot = allocate(wanted.size);
  if (slot == 0) {
    if (header().summaryLossTime == 0) header().summaryLossTime = time_;
    return 0;
  }
  constexpr size_t kSkipped = sizeof wanted.type;
  record.substr(kSkipped).copy(file_.data() + slot + kSkipped, record.size());
  setType(file_.data() + slot, wanted.type);
  return slot;
}

Summary::Slot Summary::allocate(uint16_t size) {
  if (auto& vacant = vacantBySize_[size]; !vacant.empty()) {
    const Slot slot = vacant.back();
    vacant.pop_back();
    return slot;
  }
  const Slot slot = start_ + header().summaryBytes;
  if (slot + size > file_.size() && !file_.growTo(file_.size() + kGrowthStep)) return 0;
  reinterpret_cast<RecordHeader*>(file_.data() + slot)->size = size;
  std::atomic_ref(header().summaryBytes).fetch_add(size);
  return slot;
}

void Summary::vacate(Slot slot) {
  if (slot == 0) return;
  setType(file_.data() + slot, RecordType::Vacant);
  vacantBySize_[reinterpret_cast<RecordHeader*>(file_.data() + slot)->size].push_back(slot);
}

void Summary::keepFailure(const format::RecordView& record) {
  const auto call = record.as<format::Call>();
  // Failures may take as much room as a chunk, and no more: the rest is for the live blocks.
  // Past that, each kind of call shares one site.
  decltype(failures_)::key_type key{call.definition, call.status, call.origin};
  if (!failures_.contains(key) && failureBytes_ > header().chunkBytes) std::get<2>(key) = {};

  Site& site = failures_[key];
  const std::string padded = paddedForReuse(record.bytes);
  if (site.last == 0) failureBytes_ += padded.size();

  const Slot slot = store(padded);
  if (site.first == 0) {
    site.first = slot;
  } else if (slot != 0) {
    vacate(std::exchange(site.last, slot));
  }
}

// An empty record stands for a failure, which is kept anyway.
void Summary::keepLastCall(uint32_t thread, std::string_view record) {
  const Slot slot = record.empty() ? 0 : store(paddedForReuse(record));
  auto oldest = std::ranges::find(lastCalls_, thread, &std::pair<uint32_t, Slot>::first);
  if (oldest == lastCalls_.end() && lastCalls_.size() == format::kInFlightSlots)
    oldest = lastCalls_.begin();
  if (oldest != lastCalls_.end()) {
    vacate(oldest->second);
    lastCalls_.erase(oldest);
  }
  lastCalls_.emplace_back(thread, slot);
}

inline void Summary::sample(int device) {
  const format::Usage& usage = blocks_.usage(device);
  format::Outline& stretch = chunkOutlines_[Blocks::indexOf(device)];
  stretch.peakBytes = std::max(stretch.peakBytes, usage.deviceBytes);
  stretch.peakTensorBytes = std::max(stretch.peakTensorBytes, usage.tensorBytes);
  stretch.lowTensorBytes = std::min(stretch.lowTensorBytes, usage.tensorBytes);
}

void Summary::extendOutline(DeviceOutline& outline, const format::Outline& chunk) {
  if (outline.chunks++ % outline.chunksPerPoint == 0) {
    outline.points.push_back({chunk, store(format::bytesOf(chunk))});
  } else {
    merge(outline.points.back(), chunk);
  }
  if (outline.points.size() < kOutlinePoints || outline.chunks % outline.chunksPerPoint != 0) {
    return;
  }

  for (size_t i = 0; i < kOutlinePoints; i += 2) {
    merge(outline.points[i], outline.points[i + 1].outline);
    vacate(outline.points[i + 1].slot);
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
  if (const Slot slot = store(format::bytesOf(both))) vacate(std::exchange(point.slot, slot));
}

}  // namespace cuwhy
