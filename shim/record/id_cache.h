// A lock-free cache from a definition's hash to its id. It may forget an id at any time.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <string_view>

namespace cuwhy {

// A product with this has well-mixed high bits.
constexpr uint64_t kHashFactor = 0x9e3779b97f4a7c15;

// A product in which each bit of a factor may change each bit of the result.
inline uint64_t foldedProduct(uint64_t a, uint64_t b) {
  const auto product = static_cast<__uint128_t>(a) * b;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

inline uint64_t extendHash(uint64_t hash, uint64_t word) {
  return foldedProduct(hash, kHashFactor) + word;
}

inline uint64_t hashOf(std::string_view bytes) { return std::hash<std::string_view>()(bytes); }

// A bucket has left the CPU cache by the next step, so the frequent callers fetch theirs ahead.
class IdCache {
 public:
  // `findUncached()` gives the id, or 0. The variants of one hash have different ids, in one
  // bucket.
  template <class Find>
  uint32_t find(uint64_t hash, const Find& findUncached, uint64_t variant = 0) {
    const uint64_t mixed = hash * kHashFactor;
    const uint64_t tag = (mixed ^ mixed >> 52 ^ variant) << kIdBits;
    auto& words = buckets_[indexOf(hash)].words;
    for (const std::atomic<uint64_t>& word : words) {
      if (const uint64_t id = word.load(std::memory_order_acquire) ^ tag; isId(id))
        return static_cast<uint32_t>(id);
    }
    const uint32_t id = findUncached();
    // The oldest falls off the end.
    if (uint64_t moved = tag | id; isId(id)) {
      for (std::atomic<uint64_t>& word : words) moved = word.exchange(moved);
    }
    return id;
  }

  void prefetch(uint64_t hash) const { __builtin_prefetch(&buckets_[indexOf(hash)]); }

  // For hashes that come in the same order each step. Threads may mix it up, which only costs time.
  void prefetchSuccessor(uint64_t hash) {
    constexpr auto kRelaxed = std::memory_order_relaxed;
    const uint32_t index = indexOf(hash);
    const uint32_t last = last_.load(kRelaxed);
    if (last == index) return;
    last_.store(index, kRelaxed);
    buckets_[last].successor.store(index, kRelaxed);
    __builtin_prefetch(&buckets_[buckets_[index].successor.load(kRelaxed)]);
  }

 private:
  static constexpr unsigned kIdBits = 20;
  static constexpr unsigned kBucketBits = 11;

  struct alignas(32) Bucket {
    std::array<std::atomic<uint64_t>, 3> words;  // each has part of a hash, and below that its id
    std::atomic<uint32_t> successor;
  };

  static uint32_t indexOf(uint64_t hash) { return hash * kHashFactor >> (64 - kBucketBits); }
  static bool isId(uint64_t word) { return word - 1 < (1U << kIdBits) - 1; }

  std::atomic<uint32_t> last_ = 0;
  std::array<Bucket, 1 << kBucketBits> buckets_{};
};

}  // namespace cuwhy
