// A framework's pool. While a thread is in its allocator, each record's origin names it, so that a
// reader knows a tensor's framework, and which of the driver's blocks hold the tensors.
#pragma once

#include <atomic>
#include <utility>

#include "record/log.h"

namespace cuwhy {

// It must have static storage.
class TensorPool {
 public:
  // Adds what the framework knows of the calling thread, such as the running node.
  using Describe = void (*)(Log& log, format::Origin& origin);

  // The name is that of the analyzer's Framework.
  constexpr explicit TensorPool(const char* name, Describe describe = nullptr)
      : name_(name), describe_(describe) {}

  uint8_t id() {
    const uint8_t known = id_.load(std::memory_order_acquire);
    return known != 0 ? known : takeId();
  }

  // For a thread that is in a pool.
  static format::Origin originOfThread(Log& log, uint32_t pythonStack);

 private:
  [[gnu::cold]] uint8_t takeId();

  const char* name_;
  Describe describe_;
  std::atomic<uint8_t> id_ = 0;
  std::atomic<const Log*> definedIn_ = nullptr;  // another after a fork
};

// Marks the calling thread as being in a pool's allocator.
class InPool {
 public:
  explicit InPool(TensorPool& pool) : outer_(std::exchange(cuwhyThread.pool, pool.id())) {}
  InPool(const InPool&) = delete;
  InPool& operator=(const InPool&) = delete;
  ~InPool() { cuwhyThread.pool = outer_; }

 private:
  uint8_t outer_;
};

}  // namespace cuwhy
