// Gives each distinct definition an id, and writes it to the log once.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <string_view>
#include <unordered_map>

#include "record/log.h"

namespace cuwhy {

// Only a 64-bit hash of each definition is kept, so memory stays small however long they are.
class Interner {
 public:
  // `write(id)` appends the definition. Gives 0 when the log has no room for more.
  template <class Write>
  uint32_t intern(const Log& log, uint64_t hash, const Write& write) {
    const uint32_t known = find(hash);
    return known != 0 ? known : add(log, hash, write);
  }

  // For an id that another interner gave out.
  void alias(uint64_t hash, uint32_t id) {
    const std::scoped_lock lock(mutex_);
    ids_.emplace(hash, id);
  }

  // 0 if it has none yet.
  uint32_t find(uint64_t hash) {
    const uint64_t id = placeOf(hash).load(std::memory_order_acquire) ^ tagOf(hash);
    return id != 0 && id >> kIdBits == 0 ? static_cast<uint32_t>(id) : findUnderLock(hash);
  }

  // As find, for ids that come in the same order in every step. Each is a miss in the cache by
  // then, so the one that came next last time is fetched ahead.
  uint32_t findInLoop(uint64_t hash) {
    const uint32_t id = find(hash);
    const uint32_t last = lastFound_.load(std::memory_order_relaxed);
    if (id == last) return id;
    lastFound_.store(id, std::memory_order_relaxed);
    nextPlaces_[last % nextPlaces_.size()].store(indexOf(hash), std::memory_order_relaxed);
    __builtin_prefetch(
        &recent_[nextPlaces_[id % nextPlaces_.size()].load(std::memory_order_relaxed)]);
    return id;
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

  static uint64_t mix(uint64_t hash) { return hash * 0x9e3779b97f4a7c15; }
  static uint64_t tagOf(uint64_t hash) { return (mix(hash) ^ mix(hash) >> 52) << kIdBits; }
  static uint16_t indexOf(uint64_t hash) { return mix(hash) >> (64 - kPlaceBits); }
  std::atomic<uint64_t>& placeOf(uint64_t hash) { return recent_[indexOf(hash)]; }

  [[gnu::noinline]] uint32_t findUnderLock(uint64_t hash) {
    const std::scoped_lock lock(mutex_);
    const auto found = ids_.find(hash);
    if (found == ids_.end()) return 0;
    if (found->second >> kIdBits == 0) {
      placeOf(hash).store(tagOf(hash) | found->second, std::memory_order_release);
    }
    return found->second;
  }

  template <class Write>
  [[gnu::cold, gnu::noinline]] uint32_t add(const Log& log, uint64_t hash, const Write& write) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = ids_.find(hash); found != ids_.end()) return found->second;
    if (!log.hasRoomForDefinitions()) return 0;
    const uint32_t id = ++lastId_;
    write(id);
    ids_.emplace(hash, id);
    return id;
  }

  std::atomic<uint32_t> lastFound_ = 0;
  std::array<std::atomic<uint16_t>, 2048> nextPlaces_{};  // by id
  // Part of a hash and its id in one word, so that most lookups take no lock.
  std::array<std::atomic<uint64_t>, 1 << kPlaceBits> recent_{};
  std::mutex mutex_;
  std::unordered_map<uint64_t, uint32_t> ids_;
  uint32_t lastId_ = 0;
};

}  // namespace cuwhy
