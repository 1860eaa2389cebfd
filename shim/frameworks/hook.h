// A framework's exported functions are hooked by their symbols' names, with none of its headers.
// A name that a version lacks is never called, so each hook stands or falls by itself.
#pragma once

#include <cstdint>

#include "base/scoped.h"
#include "intercept/function_cache.h"

// Declares `name` as the shim's definition of `symbol`, and real_`name`() as the framework's own.
#define SOLE_HOOK(Result, name, symbol, ...)                                                     \
  __attribute__((visibility("default"), hot, flatten)) Result name(__VA_ARGS__) asm(symbol);     \
  static auto real_##name() { return SOLE_FUNCTION(decltype(&name), symbol, Search::AsLinked); } \
  Result name(__VA_ARGS__)

// For a library of which a process may have several copies: real_`name`(address) is the function
// in the copy that the library at that address uses.
#define NEAREST_HOOK(Result, name, symbol, ...)                                 \
  __attribute__((visibility("default"))) Result name(__VA_ARGS__) asm(symbol);  \
  static auto real_##name(const void* anchor) {                                 \
    return NEAREST_FUNCTION(decltype(&name), symbol, anchor, Search::AsLinked); \
  }                                                                             \
  Result name(__VA_ARGS__)

namespace cuwhy {

// Any argument that goes in one integer register or stack slot.
using Word = uint64_t;

// A polymorphic object begins with this, which points into the library that defines its class.
inline const void* vtableOf(const void* object) { return *static_cast<const void* const*>(object); }

// Runs `work` if an exception passes before `isDone` is set. The shim has its own C++ runtime, so
// it can neither catch the job's exceptions nor count them.
template <class Work>
struct OnUnwind {
  Work work;
  bool isDone = false;
  ~OnUnwind() {
    if (!isDone) work();
  }
};
template <class Work>
OnUnwind(Work) -> OnUnwind<Work>;

}  // namespace cuwhy
