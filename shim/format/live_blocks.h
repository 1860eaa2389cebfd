// What the block records mean: which blocks are alive after a stream of them.
//
// Applying a stretch of records a second time leaves the same set. A reader relies on that when a
// process died while it was folding a chunk into its summary.
#pragma once

#include <tsl/robin_map.h>

#include <array>
#include <bit>
#include <deque>
#include <utility>

#include "format/stream.h"

namespace cuwhy::format {

struct Usage {
  uint64_t deviceBytes = 0;
  uint64_t tensorBytes = 0;
  uint64_t contextBytes = 0;
};

// `Note` is whatever the owner keeps beside each block.
template <class Note>
class LiveBlocks {
 public:
  // Denser than the table's default, because it lives in the job.
  LiveBlocks() { index_.max_load_factor(0.8F); }
  LiveBlocks(const LiveBlocks&) = delete;
  LiveBlocks& operator=(const LiveBlocks&) = delete;

  struct Entry {
    BlockBegin block;
    Note note{};
  };

  // Calls onEnd(Entry&) for each block that ends. Returns the block that began, if any.
  template <class OnEnd>
  Entry* apply(const RecordView& record, const OnEnd& onEnd) {
    switch (record.header.type) {
      case RecordType::BlockBegin:
        return begin(record.as<BlockBegin>(), onEnd);
      case RecordType::BlockEnd: {
        const auto end = record.as<BlockEnd>();
        const auto found = index_.find({end.name, end.space});
        if (found != index_.end() && found->second->block.header.time <= end.notAfter)
          remove(found, onEnd);
        return nullptr;
      }
      case RecordType::ContextEnd:
        endContext(record.as<ContextEnd>(), onEnd);
        return nullptr;
      default:
        return nullptr;
    }
  }

  Usage usage(int device) const { return usage_[indexOf(device)]; }

  Entry* find(uint64_t name, Space space) {
    const auto found = index_.find({name, space});
    return found == index_.end() ? nullptr : found->second;
  }

  template <class Visit>
  void forEach(const Visit& visit) const {
    for (const auto& [key, entry] : index_) visit(std::as_const(*entry));
  }

  void clear() {
    index_.clear();
    entries_.clear();
    unused_.clear();
    usage_ = {};
  }

  // A block whose device the driver would not name counts on the first.
  static size_t indexOf(int device) {
    return device > 0 && device < kMaxDevices ? static_cast<size_t>(device) : 0;
  }

 private:
  struct Key {
    uint64_t name;
    Space space;
    bool operator==(const Key&) const = default;
  };
  struct KeyHash {
    size_t operator()(const Key& key) const noexcept {
      // Addresses end in zeros, and the table goes by the low bits.
      return std::rotl((key.name + static_cast<size_t>(key.space)) * 0x9e3779b97f4a7c15, 32);
    }
  };

  using Index = tsl::robin_map<Key, Entry*, KeyHash>;

  template <class OnEnd>
  Entry* begin(const BlockBegin& block, const OnEnd& onEnd) {
    if (unused_.empty()) unused_.push_back(&entries_.emplace_back());
    const auto [position, isNew] = index_.try_emplace({block.name, block.space}, unused_.back());
    Entry& entry = *position->second;
    if (isNew) {
      unused_.pop_back();
    } else {
      retire(entry, onEnd);
    }
    entry = {block};
    if (uint64_t* total = totalFor(block)) *total += block.bytes;
    return &entry;
  }

  template <class OnEnd>
  void endContext(const ContextEnd& end, const OnEnd& onEnd) {
    if (end.context == 0) return;
    std::vector<Key> ended;
    for (const auto& [key, entry] : index_) {
      if (entry->block.context == end.context && entry->block.header.time <= end.notAfter)
        ended.push_back(key);
    }
    for (const Key& key : ended) remove(index_.find(key), onEnd);
  }

  template <class OnEnd>
  void remove(const auto& position, const OnEnd& onEnd) {
    retire(*position->second, onEnd);
    unused_.push_back(position->second);
    // By its key: erasing a position would search on for the next one.
    index_.erase(Key(position->first));
  }

  template <class OnEnd>
  void retire(Entry& entry, const OnEnd& onEnd) {
    if (uint64_t* total = totalFor(entry.block)) *total -= entry.block.bytes;
    onEnd(entry);
  }

  uint64_t* totalFor(const BlockBegin& block) {
    Usage& usage = usage_[indexOf(block.device)];
    if (block.kind == BlockKind::Tensor) return &usage.tensorBytes;
    if (isContext(block.kind)) return &usage.contextBytes;
    return occupiesDevice(block.kind) ? &usage.deviceBytes : nullptr;
  }

  Index index_;
  std::deque<Entry> entries_;
  std::vector<Entry*> unused_;
  std::array<Usage, kMaxDevices> usage_{};
};

}  // namespace cuwhy::format
