// State that belongs to one process, and the way into it.
//
// A forked child must inherit none of it: a lock may be held by a thread that no longer exists,
// and the log is the parent's. So all of it hangs from one pointer that a fork clears, and none of
// it is ever destroyed, since threads go on calling CUDA while the process exits.
#pragma once

#include <array>
#include <atomic>
#include <exception>
#include <utility>

#include "record/harmless.h"
#include "record/log.h"
#include "record/thread.h"

namespace cuwhy {

class Process {
 public:
  static Process& current() {
    Process* process = root.process.load(std::memory_order_acquire);
    return process != nullptr ? *process : create();
  }

  // Null in a process that has recorded nothing. Safe in a signal handler and after vfork.
  static Log* existingLog() noexcept;

  // Creates the files on first use. Null if recording is off.
  Log* log() {
    Log* ready = log_.load(std::memory_order_acquire);
    return ready != nullptr || off_.load(std::memory_order_relaxed) ? ready : openLog();
  }

  // Null until the process has called CUDA.
  Log* logIfOpen() const { return log_.load(std::memory_order_acquire); }

  // Says, here and in the dump, that one layer has failed its check.
  void reportLayerOff(const char* layer, const std::string& why);

  // Stops recording, and says why once.
  void turnOff(const char* why) noexcept;

  // This process's instance of T.
  template <class T>
  T& state() {
    static std::atomic<int> index{-1};
    std::atomic<void*>& slot = states_[indexFor(index)];
    void* existing = slot.load(std::memory_order_acquire);
    return existing != nullptr ? *static_cast<T*>(existing) : fill<T>(slot);
  }

 private:
  // A page of its own, so that the kernel can clear it in a child that no fork handler ran in.
  struct alignas(4096) Root {
    std::atomic<Process*> process;
  };
  static Root root;
  static Process& create();

  template <class T>
  __attribute__((noinline, cold)) static T& fill(std::atomic<void*>& slot) {
    void* existing = nullptr;
    T* fresh = new T;
    if (slot.compare_exchange_strong(existing, fresh)) return *fresh;
    delete fresh;
    return *static_cast<T*>(existing);
  }

  static size_t indexFor(std::atomic<int>& index) {
    const int known = index.load(std::memory_order_relaxed);
    return known >= 0 ? static_cast<size_t>(known) : assignIndex(index);
  }
  static size_t assignIndex(std::atomic<int>& index);
  Log* openLog();

  std::mutex opening_;
  std::atomic<Log*> log_ = nullptr;
  std::atomic<bool> off_ = false;
  std::array<std::atomic<void*>, 256> states_{};
};

template <class T>
T& processState() {
  return Process::current().state<T>();
}

void identifyThread(const Process& process);

// The kernel's id.
inline uint32_t threadId() {
  if (const Process& process = Process::current(); cuwhyThread.process != &process)
    identifyThread(process);
  return cuwhyThread.id;
}

// Runs cuwhy's part of a hook: errno is kept, hooks pass through, and no exception escapes.
template <class Work>
void ownWork(const Work& work) {
  const KeepErrno keepErrno;
  const bool wasInOwnWork = std::exchange(cuwhyThread.inOwnWork, true);
  try {
    work();
  } catch (const std::exception& error) {
    Process::current().turnOff(error.what());
  }
  cuwhyThread.inOwnWork = wasInOwnWork;
}

}  // namespace cuwhy
