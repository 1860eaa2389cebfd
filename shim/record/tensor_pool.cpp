#include "record/tensor_pool.h"

#include <array>

namespace cuwhy {
namespace {

// By id. The shim has far fewer.
std::array<std::atomic<TensorPool*>, 32> poolsById;

}  // namespace

uint8_t TensorPool::takeId() {
  for (uint8_t id = 1;; ++id) {
    TensorPool* owner = nullptr;
    if (poolsById[id].compare_exchange_strong(owner, this) || owner == this) return id_ = id;
  }
}

[[gnu::noinline]] format::Origin TensorPool::originOfThread(Log& log, uint32_t pythonStack) {
  const uint8_t id = cuwhyThread.pool;
  TensorPool& pool = *poolsById[id];
  if (pool.definedIn_.load(std::memory_order_relaxed) != &log) {
    log.append(format::TensorPool{.id = id}, format::joinTexts({pool.name_}));
    pool.definedIn_ = &log;
  }
  format::Origin origin{.pythonStack = pythonStack,
                        .flags = static_cast<uint16_t>(id << format::Origin::kPoolShift)};
  if (pool.describe_ != nullptr) pool.describe_(log, origin);
  return origin;
}

}  // namespace cuwhy
