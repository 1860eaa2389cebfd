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

// A function of a library that a process has only once, as Python and PyTorch are. Finding it
// costs one load. It must have static storage, which SOLE_FUNCTION gives it.
class SoleFunction {
 public:
  // Null if no loaded library has it.
  void* get(const char* name, Search search = Search::Nearest) {
    void* function = known_.load(std::memory_order_relaxed);
    return function != nullptr ? function : lookUp(name, search);
  }

  // Clears every cached address. Call it after countUnloads().
  static void forgetAll();

 private:
  [[gnu::cold]] void* lookUp(const char* name, Search search) noexcept;

  std::atomic<void*> known_ = nullptr;
  SoleFunction* next_ = nullptr;
  std::atomic<uint32_t> key_ = 0;
  std::atomic<bool> isBeingListed_ = false;
  std::atomic<bool> isListed_ = false;  // until then forgetAll() would miss it
};

#define SOLE_FUNCTION(Type, ...)                          \
  ([] {                                                   \
    static constinit ::cuwhy::SoleFunction sole;          \
    return reinterpret_cast<Type>(sole.get(__VA_ARGS__)); \
  }())

// A function that cuwhy itself calls, in the library at `anchor` or else the nearest. It must have
// static storage, which NEAREST_FUNCTION gives it.
class NearestFunction {
 public:
  // Null if no loaded library has it.
  void* get(const char* name, const void* anchor, Search search = Search::Nearest) {
    void* function = known_.find(anchor);
    return function != nullptr ? function : lookUp(name, anchor, search);
  }

 private:
  [[gnu::cold]] void* lookUp(const char* name, const void* anchor, Search search);

  // The driver, cuBLAS and cuBLASLt may each be the anchor.
  KnownFunctions<3> known_;
  std::atomic<uint32_t> key_ = 0;
};

#define NEAREST_FUNCTION(Type, name, anchor, ...)                                         \
  ([](const void* address) {                                                              \
    static constinit ::cuwhy::NearestFunction nearest;                                    \
    return reinterpret_cast<Type>(nearest.get(name, address __VA_OPT__(, ) __VA_ARGS__)); \
  }(anchor))

// For a function that NVIDIA's headers declare under its symbol's name.
#define LIBRARY_FUNCTION(name, anchor) NEAREST_FUNCTION(decltype(&name), #name, anchor)

}  // namespace cuwhy
