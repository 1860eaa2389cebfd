#include "record/interner.h"

#include <gtest/gtest.h>

#include <memory>
#include <random>
#include <thread>
#include <vector>

namespace cuwhy {
namespace {

uint64_t hashFor(uint32_t id) { return Interner::hashOf(format::bytesOf(id)); }

// More ids than the buckets hold, and some that are too large for them.
TEST(Interner, ThreadsFindEachIdWhileTheTableGrowsAndOverflows) {
  const auto interner = std::make_unique<Interner>();
  const auto work = [&](uint32_t firstId) {
    std::mt19937 random(firstId);
    for (uint32_t count = 1; count <= 3000; ++count) {
      const uint32_t fresh = firstId + count - 1;
      ASSERT_EQ(interner->findInLoop(hashFor(fresh)), 0U);
      interner->alias(hashFor(fresh), fresh);
      const auto earlier = static_cast<uint32_t>(firstId + random() % count);
      for (const uint32_t id : {fresh, earlier, earlier, firstId, fresh}) {
        ASSERT_EQ(interner->findInLoop(hashFor(id)), id);
        ASSERT_EQ(interner->find(hashFor(id)), id);
      }
    }
  };
  std::vector<std::jthread> threads;
  for (const uint32_t firstId : {1, 10'000, (1 << 20) - 1500}) threads.emplace_back(work, firstId);
}

}  // namespace
}  // namespace cuwhy
