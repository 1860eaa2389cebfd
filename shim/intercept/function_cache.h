// Remembers what findFunction gave for a name and an anchor, without a lock, until something is
// unloaded. That there was no such function is remembered until something is loaded.
#pragma once

#include <cstdint>

#include "intercept/loaded_objects.h"

namespace cuwhy {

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
    uint32_t key = key_.load(std::memory_order_relaxed);
    if (key == 0) key_ = key = newHelperKey();
    return reinterpret_cast<Function>(
        findFunctionCached(key, name_, nullptr, anchor, Search::Nearest));
  }

 private:
  const char* name_;
  mutable std::atomic<uint32_t> key_ = 0;
};

}  // namespace cuwhy
