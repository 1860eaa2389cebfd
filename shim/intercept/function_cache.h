// Remembers what findFunction gave for a name and an anchor, without a lock, until something is
// unloaded. That there was no such function is remembered until something is loaded.
#pragma once

#include <cstdint>

#include "intercept/loaded_objects.h"

namespace cuwhy {

// User addresses have 47 bits, which leaves room to pack a key and an answer in one word each.
constexpr int kAddressBits = 47;
constexpr uint64_t kAddressMask = (uint64_t{1} << kAddressBits) - 1;
constexpr uint64_t kFound = uint64_t{1} << 63;

inline uint64_t currentStamp() { return kFound | uint64_t{unloadCount()} << kAddressBits; }

// `key` stands for the name, version and search together, and is below 2^17.
void* findFunctionCached(uint32_t key, const char* name, const char* version, const void* anchor,
                         Search search) noexcept;

// Keys from here up are free for callers other than the hooks' routes.
constexpr uint32_t kFirstHelperKey = 1 << 16;
uint32_t newHelperKey();

// A function that cuwhy itself calls, in the library at `anchor` or else the nearest.
template <class Function>
class Helper {
 public:
  constexpr explicit Helper(const char* name) : name_(name) {}

  // Null if no loaded library has it.
  Function near(const void* anchor) const {
    const uint64_t answer = anchor == nullptr ? nearest_.load(std::memory_order_relaxed) : 0;
    const uint64_t stamp = currentStamp();
    if ((answer & ~kAddressMask) == stamp) return reinterpret_cast<Function>(answer & kAddressMask);
    uint32_t key = key_.load(std::memory_order_relaxed);
    if (key == 0) key_ = key = newHelperKey();
    void* found = findFunctionCached(key, name_, nullptr, anchor, Search::Nearest);
    if (anchor == nullptr && found != nullptr)
      nearest_.store(stamp | reinterpret_cast<uintptr_t>(found), std::memory_order_relaxed);
    return reinterpret_cast<Function>(found);
  }

 private:
  const char* name_;
  mutable std::atomic<uint32_t> key_ = 0;
  mutable std::atomic<uint64_t> nearest_ = 0;
};

}  // namespace cuwhy
