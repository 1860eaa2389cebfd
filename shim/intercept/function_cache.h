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

// A function of a library that a process has only once, as Python and PyTorch are. It is one word,
// so that those of the frequent hooks share a cache line. SOLE_FUNCTION makes one.
class SoleFunction {
 public:
  // Null if no loaded library has it.
  void* get(const char* name) {
    void* function = known_.load(std::memory_order_relaxed);
    return function != nullptr ? function : lookUp(name);
  }

  // After countUnloads().
  static void forgetAll();

 private:
  [[gnu::cold]] void* lookUp(const char* name) noexcept;

  std::atomic<void*> known_ = nullptr;
};

#define SOLE_FUNCTION(Type, name)                  \
  ([] {                                            \
    static constinit ::cuwhy::SoleFunction sole;   \
    return reinterpret_cast<Type>(sole.get(name)); \
  }())

class HelperBase {
 protected:
  constexpr explicit HelperBase(const char* name) : name_(name) {}

  void* find(const void* anchor) const {
    void* function = known_.find(anchor);
    if (function != nullptr) [[likely]] {
      return function;
    }
    return lookUp(anchor);
  }

 private:
  [[gnu::cold]] void* lookUp(const void* anchor) const;

  // The driver, cuBLAS and cuBLASLt may each be the anchor.
  mutable KnownFunctions<3> known_;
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
