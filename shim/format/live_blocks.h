// What the block records mean: which blocks are alive after a stream of them.
//
// Applying a stretch of records a second time leaves the same set. A reader relies on that when a
// process died while it was folding a chunk into its summary.
#pragma once

#include <array>
#include <unordered_map>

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
        const auto found = entries_.find({end.name, end.space});
        if (found != entries_.end() && found->second.block.header.time <= end.notAfter) {
          retire(found->second, onEnd);
          entries_.erase(found);
        }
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
    const auto found = entries_.find({name, space});
    return found == entries_.end() ? nullptr : &found->second;
  }

  template <class Visit>
  void forEach(const Visit& visit) const {
    for (const auto& [key, entry] : entries_) visit(entry);
  }

  void clear() {
    entries_.clear();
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
      return key.name + static_cast<size_t>(key.space);
    }
  };

  template <class OnEnd>
  Entry* begin(const BlockBegin& block, const OnEnd& onEnd) {
    const auto [position, isNew] = entries_.try_emplace({block.name, block.space});
    Entry& entry = position->second;
    if (!isNew) retire(entry, onEnd);
    entry = {block};
    if (uint64_t* total = totalFor(block)) *total += block.bytes;
    return &entry;
  }

  template <class OnEnd>
  void endContext(const ContextEnd& end, const OnEnd& onEnd) {
    for (auto position = entries_.begin(); position != entries_.end();) {
      const BlockBegin& block = position->second.block;
      if (end.context != 0 && block.context == end.context && block.header.time <= end.notAfter) {
        retire(position->second, onEnd);
        position = entries_.erase(position);
      } else {
        ++position;
      }
    }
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

  std::unordered_map<Key, Entry, KeyHash> entries_;
  std::array<Usage, kMaxDevices> usage_{};
};

}  // namespace cuwhy::format
