// Remembers what findFunction gave for a name and an anchor, without a lock, until something is
// unloaded. That there was no such function is remembered until something is loaded.
#pragma once

#include <cstdint>

#include "intercept/known_function.h"
#include "intercept/loaded_objects.h"

namespace cuwhy {

// `key` stands for the name, version and search together, and is below 2^16.
void* findFunctionCached(uint32_t key, const char* name, const char* version, const void* anchor,
                         Search search) noexcept;

class HelperBase {
 protected:
  constexpr explicit HelperBase(const char* name) : name_(name) {}

  void* find(const void* anchor) const {
    void* function = known_.find(anchor);
    return function != nullptr ? function : lookUp(anchor);
  }

 private:
  void* lookUp(const void* anchor) const;

  mutable KnownFunction known_;
  const char* name_;
  mutable std::atomic<uint32_t> key_ = 0;
};

// A function that cuwhy itself calls, in the library at `anchor` or else the nearest.
template <class Function>
class Helper : HelperBase {
 public:
  constexpr explicit Helper(const char* name) : HelperBase(name) {}

  // Null if no loaded library has it.
  Function near(const void* anchor) const { return reinterpret_cast<Function>(find(anchor)); }
};

}  // namespace cuwhy
