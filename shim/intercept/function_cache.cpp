#include "intercept/function_cache.h"

#include <array>
#include <exception>

#include "base/arch.h"
#include "base/harmless.h"

namespace cuwhy {
namespace {

// An address leaves room to pack more into its word.
constexpr int kAddressBits = arch::kUserAddressBits;
constexpr uint64_t kAddressMask = (uint64_t{1} << kAddressBits) - 1;
constexpr uint64_t kFound = uint64_t{1} << 63;

std::atomic<SoleFunction*> soleFunctions = nullptr;  // a list of those that have been looked up

// Gives `key` a number on first use. The lower numbers are the hooks' routes.
uint32_t assignKey(std::atomic<uint32_t>& key) {
  static std::atomic<uint32_t> nextKey = 1 << 15;
  if (key == 0) key = nextKey++;
  return key;
}

struct Entry {
  std::atomic<uint64_t> query;
  // With kFound: the unload count and the address. Without: the loader's change count.
  std::atomic<uint64_t> answer;
};

constexpr size_t kEntryBits = 14;
std::array<Entry, size_t{1} << kEntryBits> entries;

Entry* entryFor(uint64_t query) {
  const uint64_t home = query * 0x9e3779b97f4a7c15 >> (64 - kEntryBits);
  for (size_t probe = 0; probe < 64; ++probe) {
    Entry& entry = entries[(home + probe) % entries.size()];
    uint64_t present = entry.query.load(std::memory_order_relaxed);
    if (present == 0 && entry.query.compare_exchange_strong(present, query)) return &entry;
    if (present == query) return &entry;
  }
  return nullptr;
}

}  // namespace

void* findFunctionCached(uint32_t key, const char* name, const char* version, const void* anchor,
                         Search search) noexcept {
  Entry* entry = entryFor(uint64_t{key} << kAddressBits | reinterpret_cast<uintptr_t>(anchor));
  const uint64_t answer = entry != nullptr ? entry->answer.load(std::memory_order_relaxed) : 0;
  const uint64_t stamp = kFound | uint64_t{unloadCount()} << kAddressBits;
  if ((answer & ~kAddressMask) == stamp) return reinterpret_cast<void*>(answer & kAddressMask);
  const uint64_t changes = loaderChangeCount();
  if (answer == changes) return nullptr;

  const KeepErrno keepErrno;
  try {
    // PyTorch launches from thousands of call sites, and the answer is the same for all of them.
    const auto object = objectAt(anchor);
    void* address = object && object->identity() != nullptr && object->identity() != anchor
                        ? findFunctionCached(key, name, version, object->identity(), search)
                        : findFunction(name, version, anchor, search);
    if (entry != nullptr) {
      entry->answer = address != nullptr ? stamp | reinterpret_cast<uintptr_t>(address) : changes;
    }
    return address;
  } catch (const std::exception&) {
    return nullptr;
  }
}

[[gnu::noinline]] void* SoleFunction::lookUp(const char* name, Search search) noexcept {
  if (!isBeingListed_.exchange(true)) {
    next_ = soleFunctions;
    while (!soleFunctions.compare_exchange_weak(next_, this)) {
    }
    isListed_ = true;
  }
  const uint32_t unloads = unloadCount();
  void* function = findFunctionCached(assignKey(key_), name, nullptr, nullptr, search);
  if (function == nullptr || !isListed_) return function;
  known_ = function;
  // forgetAll may have come between the lookup and that store.
  if (unloadsSoFar != unloads) known_ = nullptr;
  return function;
}

void SoleFunction::forgetAll() {
  for (SoleFunction* each = soleFunctions; each != nullptr; each = each->next_)
    each->known_ = nullptr;
}

[[gnu::noinline]] void* NearestFunction::lookUp(const char* name, const void* anchor,
                                                Search search) {
  const uint32_t unloads = unloadCount();
  void* function = findFunctionCached(assignKey(key_), name, nullptr, anchor, search);
  if (function != nullptr) known_.remember(anchor, function, unloads);
  return function;
}

}  // namespace cuwhy
