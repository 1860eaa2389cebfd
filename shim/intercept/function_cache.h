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

// User addresses have 47 bits, which leaves room to pack more with one in a word.
constexpr int kAddressBits = 47;

class SoleFunctionBase {
 protected:
  constexpr explicit SoleFunctionBase(const char* name) : name_(name) {}

  void* find() const {
    const uint64_t address = known_.load(std::memory_order_relaxed) ^ stampFor(unloadCount());
    return address >> kAddressBits == 0 ? reinterpret_cast<void*>(address) : lookUp();
  }

 private:
  static uint64_t stampFor(uint32_t unloads) { return (uint64_t{unloads} * 2 + 1) << kAddressBits; }
  [[gnu::cold]] void* lookUp() const;

  mutable std::atomic<uint64_t> known_ = 0;
  const char* name_;
  mutable std::atomic<uint32_t> key_ = 0;
};

// A function of a library that a process has only once, as Python and PyTorch are.
template <class Function>
class SoleFunction : SoleFunctionBase {
 public:
  constexpr explicit SoleFunction(const char* name) : SoleFunctionBase(name) {}

  // Null if no loaded library has it.
  Function get() const { return reinterpret_cast<Function>(find()); }
};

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
