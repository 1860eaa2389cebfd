// The state that belongs to one process.
//
// A forked child must inherit none of it: a lock may be held by a thread that no longer exists,
// and the log is the parent's. So all of it hangs from one page that a fork clears, and none of
// it is ever destroyed, since threads go on calling CUDA while the process exits.
#pragma once

#include <array>
#include <atomic>
#include <exception>
#include <mutex>
#include <utility>

#include "base/arch.h"
#include "base/harmless.h"
#include "base/thread.h"
#include "record/log.h"

namespace cuwhy {

// A page of its own, so that the kernel can clear it in a child that no fork handler ran in.
class alignas(arch::kPageBytes) Process {
 public:
  static Process& current() { return instance; }

  // Null in a process that has recorded nothing. Safe in a signal handler and after vfork.
  static Log* existingLog() noexcept;

  // Creates the files on first use. Null if recording is off.
  Log* log() {
    Log* ready = log_.load(std::memory_order_acquire);
    return ready != nullptr || off_.load(std::memory_order_relaxed) ? ready : openLog();
  }

  // Null until the process has called CUDA.
  Log* logIfOpen() const { return log_.load(std::memory_order_acquire); }

  // False for a log from before a fork.
  bool owns(const Log* log) const { return log == opened_.load(std::memory_order_relaxed); }

  // Says, here and in the dump, that one layer has failed its check.
  void reportLayerOff(const char* layer, const std::string& why);

  // Stops recording, and says why once.
  void turnOff(const char* why) noexcept;

  // See MemoryCall.
  std::atomic<uint64_t>& memoryCalls() { return memoryCalls_; }

  // This process's instance of T. Null until processState has made it.
  template <class T>
  T* stateIfMade() const {
    const uint8_t slot = slotOf<T>.load(std::memory_order_relaxed);
    return static_cast<T*>(states_[slot].load(std::memory_order_acquire));
  }

  template <class T>
  [[gnu::cold, gnu::noinline]] T& makeState() {
    watchForks();
    slotOf<T> = claimSlot(&slotOf<T>);
    void* existing = nullptr;
    T* fresh = new T;
    if (states_[slotOf<T>].compare_exchange_strong(existing, fresh)) return *fresh;
    delete fresh;
    return *static_cast<T*>(existing);
  }

 private:
  static constexpr size_t kSlots = 40;

  static Process instance;
  // A type's place in states_, which a fork keeps. Until it has one, that is the empty slot 0.
  template <class T>
  static inline std::atomic<uint8_t> slotOf = 0;

  static uint8_t claimSlot(const void* type);
  // Before the first store into it.
  static void watchForks();
  Log* openLog();

  std::atomic<Log*> log_ = nullptr;
  std::atomic<Log*> opened_ = nullptr;  // also once recording is off
  std::array<std::atomic<void*>, kSlots> states_{};
  std::atomic<bool> off_ = false;
  std::mutex opening_;
  alignas(64) std::atomic<uint64_t> memoryCalls_ = 0;
};

template <class T>
T& processState() {
  T* existing = Process::current().stateIfMade<T>();
  return existing != nullptr ? *existing : Process::current().makeState<T>();
}

// This process's T, with its `mutex` held.
template <class T>
class Locked {
 public:
  T* operator->() const { return &state_; }

 private:
  T& state_ = processState<T>();
  const std::scoped_lock<std::mutex> lock_{state_.mutex};
};

// Runs cuwhy's part of a hook: errno is kept, hooks pass through, and no exception escapes.
template <class Work>
void ownWork(const Work& work) {
  // Caching errno's address saves a call into the C library.
  if (cuwhyThread.errnoAddress == nullptr) cuwhyThread.errnoAddress = &errno;
  const int jobsErrno = *cuwhyThread.errnoAddress;
  const bool wasInOwnWork = std::exchange(cuwhyThread.inOwnWork, true);
  try {
    work();
  } catch (const std::exception& error) {
    Process::current().turnOff(error.what());
  }
  cuwhyThread.inOwnWork = wasInOwnWork;
  *cuwhyThread.errnoAddress = jobsErrno;
}

}  // namespace cuwhy
