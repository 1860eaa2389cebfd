// Gives each distinct definition an id, and writes it to the log once.
#pragma once

#include <algorithm>
#include <mutex>
#include <string_view>
#include <unordered_map>

#include <array>
#include <atomic>
#include "record/log.h"

namespace cuwhy {

// Only a 64-bit hash of each definition is kept, so memory stays small however long they are.
class Interner {
 public:
  // `write(id)` appends the definition. Gives 0 when the log has no room for more.
  template <class Write>
  uint32_t intern(const Log& log, uint64_t hash, const Write& write) {
    if (const uint32_t known = find(hash)) return known;
    const std::scoped_lock lock(mutex_);
    if (const auto found = ids_.find(hash); found != ids_.end()) return found->second;
    if (!log.hasRoomForDefinitions()) return 0;
    const uint32_t id = ++lastId_;
    write(id);
    ids_.emplace(hash, id);
    return id;
  }

  // For an id that another interner gave out.
  void alias(uint64_t hash, uint32_t id) {
    const std::scoped_lock lock(mutex_);
    ids_.emplace(hash, id);
  }

  // 0 if it has none yet.
  uint32_t find(uint64_t hash) {
    const uint64_t mixed = hash * 0x9e3779b97f4a7c15;
    std::atomic<uint64_t>& place = recent_[mixed >> (64 - kPlaceBits)];
    const uint64_t tag = (mixed ^ mixed >> 52) << kIdBits;
    if (const uint64_t id = place.load(std::memory_order_acquire) ^ tag;
        id != 0 && id >> kIdBits == 0)
      return static_cast<uint32_t>(id);

    const std::scoped_lock lock(mutex_);
    const auto found = ids_.find(hash);
    if (found == ids_.end()) return 0;
    if (found->second >> kIdBits == 0) place.store(tag | found->second, std::memory_order_release);
    return found->second;
  }

  static uint64_t hashOf(std::string_view bytes) {
    uint64_t hash = bytes.size() * 0x9e3779b97f4a7c15;
    for (; !bytes.empty(); bytes.remove_prefix(std::min<size_t>(bytes.size(), 8))) {
      hash = (hash ^ format::load<uint64_t>(bytes)) * 0x9e3779b97f4a7c15;
      hash ^= hash >> 29;
    }
    return hash;
  }

 private:
  static constexpr unsigned kPlaceBits = 12;
  static constexpr unsigned kIdBits = 20;

  // Part of a hash and its id in one word, so that most lookups take no lock.
  std::array<std::atomic<uint64_t>, 1 << kPlaceBits> recent_{};
  std::mutex mutex_;
  std::unordered_map<uint64_t, uint32_t> ids_;
  uint32_t lastId_ = 0;
};

}  // namespace cuwhy
