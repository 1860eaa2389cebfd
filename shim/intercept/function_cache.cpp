#include "intercept/function_cache.h"

#include <array>
#include <exception>

#include "record/harmless.h"

namespace cuwhy {
namespace {

// User addresses have 47 bits, which leaves room to pack more with one in a word.
constexpr int kAddressBits = 47;
constexpr uint64_t kAddressMask = (uint64_t{1} << kAddressBits) - 1;
constexpr uint64_t kFound = uint64_t{1} << 63;
// The keys below are the hooks' routes.
constexpr uint32_t kFirstSoleKey = 1 << 15;

// Those that have been asked for. There are about fifty.
std::array<std::atomic<SoleFunction*>, 128> soleFunctions;
constexpr uint32_t kFirstHelperKey = kFirstSoleKey + soleFunctions.size();

struct Entry {
  std::atomic<uint64_t> question;
  // With kFound: the unload count and the address. Without: the loader's change count.
  std::atomic<uint64_t> answer;
};

constexpr size_t kEntryBits = 14;
std::array<Entry, size_t{1} << kEntryBits> entries;

Entry* entryFor(uint64_t question) {
  const uint64_t home = question * 0x9e3779b97f4a7c15 >> (64 - kEntryBits);
  for (size_t probe = 0; probe < 64; ++probe) {
    Entry& entry = entries[(home + probe) % entries.size()];
    uint64_t present = entry.question.load(std::memory_order_relaxed);
    if (present == 0 && entry.question.compare_exchange_strong(present, question)) return &entry;
    if (present == question) return &entry;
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

[[gnu::noinline]] void* SoleFunction::lookUp(const char* name) noexcept {
  uint32_t place = 0;
  for (;; ++place) {
    SoleFunction* listed = soleFunctions.at(place);
    if (listed == nullptr && soleFunctions[place].compare_exchange_strong(listed, this)) break;
    if (listed == this) break;
  }
  const uint32_t unloads = unloadCount();
  void* function =
      findFunctionCached(kFirstSoleKey + place, name, nullptr, nullptr, Search::Nearest);
  if (function == nullptr) return nullptr;
  known_ = function;
  // forgetAll may have come between the lookup and that store.
  if (unloadsSoFar != unloads) known_ = nullptr;
  return function;
}

void SoleFunction::forgetAll() {
  for (SoleFunction* function : soleFunctions) {
    if (function != nullptr) function->known_ = nullptr;
  }
}

[[gnu::noinline]] void* HelperBase::lookUp(const void* anchor) const {
  static std::atomic<uint32_t> nextKey = kFirstHelperKey;
  uint32_t key = key_.load(std::memory_order_relaxed);
  if (key == 0) key_ = key = nextKey++;
  const uint32_t unloads = unloadCount();
  void* function = findFunctionCached(key, name_, nullptr, anchor, Search::Nearest);
  if (function != nullptr) known_.remember(anchor, function, unloads);
  return function;
}

}  // namespace cuwhy
