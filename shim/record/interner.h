// Gives each distinct definition an id, and writes it to the log once.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <span>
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
    uint64_t id = UINT64_MAX;
#pragma GCC unroll 4
    for (const Place& place : bucketOf(hash)) id = std::min(id, idIn(place, hash));
    return isId(id) ? static_cast<uint32_t>(id) : findUnderLock(hash);
  }

  // As find, for ids that come in the same order in every step. By then each one's bucket has left
  // the cache, but what followed the last id lies next to what has just been read.
  uint32_t findInLoop(uint64_t hash) {
    const uint64_t last = lastFound_.load(std::memory_order_acquire);
    if (isId(last ^ tagOf(hash))) return static_cast<uint32_t>(last ^ tagOf(hash));
    Place& next = followers_[last % followers_.size()];
    uint64_t id = idIn(next, hash);
    if (!isId(id)) [[unlikely]] {
      id = find(hash);
      if (!isId(id)) return static_cast<uint32_t>(id);
      next.store(tagOf(hash) | id, std::memory_order_release);
    }
    lastFound_.store(tagOf(hash) | id, std::memory_order_release);
    __builtin_prefetch(&followers_[(id + 8) % followers_.size()]);
    return static_cast<uint32_t>(id);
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
  // Part of a hash and its id in one word, so that most lookups take no lock.
  using Place = std::atomic<uint64_t>;
  using Bucket = std::array<Place, 4>;
  static constexpr size_t kMostBuckets = 1024;
  static constexpr unsigned kIdBits = 20;

  static uint64_t mix(uint64_t hash) { return hash * 0x9e3779b97f4a7c15; }
  static uint64_t tagOf(uint64_t hash) { return (mix(hash) ^ mix(hash) >> 52) << kIdBits; }
  static bool isId(uint64_t word) { return word != 0 && word >> kIdBits == 0; }
  // No id if the place is another hash's.
  static uint64_t idIn(const Place& place, uint64_t hash) {
    return place.load(std::memory_order_acquire) ^ tagOf(hash);
  }
  Bucket& bucketOf(uint64_t hash) {
    return buckets_[mix(hash) >> 54 & lastBucket_.load(std::memory_order_relaxed)];
  }

  [[gnu::cold, gnu::noinline]] uint32_t findUnderLock(uint64_t hash) {
    const std::scoped_lock lock(mutex_);
    const auto found = ids_.find(hash);
    if (found == ids_.end()) return 0;
    const uint32_t id = found->second;
    if (isId(id)) placeFor(hash, id).store(tagOf(hash) | id, std::memory_order_release);
    return id;
  }

  // The job keeps pushing the buckets out of the cache, so as few are used as will do.
  Place& placeFor(uint64_t hash, uint32_t id) {
    for (Place& place : bucketOf(hash)) {
      if (place == 0 || place == (tagOf(hash) | id)) return place;
    }
    if (lastBucket_ + 1 == kMostBuckets) return bucketOf(hash)[id % Bucket().size()];
    for (Bucket& bucket : std::span(buckets_).first(lastBucket_ + 1)) std::ranges::fill(bucket, 0);
    lastBucket_ = lastBucket_ * 2 + 1;
    return bucketOf(hash).front();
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

  std::atomic<uint32_t> lastBucket_ = 0;
  Place lastFound_ = 0;
  alignas(sizeof(Bucket)) std::array<Bucket, kMostBuckets> buckets_{};
  std::array<Place, 2048> followers_{};  // by id
  std::mutex mutex_;
  std::unordered_map<uint64_t, uint32_t> ids_;
  uint32_t lastId_ = 0;
};

}  // namespace cuwhy
