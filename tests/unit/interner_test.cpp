#include "record/interner.h"

#include <gtest/gtest.h>

#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "record/id_cache.h"

namespace cuwhy {
namespace {

uint64_t hashFor(uint32_t id) { return hashOf(format::bytesOf(id)); }

// More ids than the buckets hold, and some that are too large for them.
TEST(Interner, ThreadsFindEachIdWhileTheTablesOverflow) {
  const auto interner = std::make_unique<Interner>();
  const auto frequent = std::make_unique<IdCache>();
  const auto expect = [&](uint64_t hash, uint32_t id) {
    const auto findAnew = [&] { return interner->find(hash); };
    frequent->prefetchSuccessor(hash);
    ASSERT_EQ(frequent->find(hash, findAnew), id);
    ASSERT_EQ(findAnew(), id);
  };
  const auto work = [&](uint32_t firstId) {
    std::mt19937 random(firstId);
    for (uint32_t count = 1; count <= 3000; ++count) {
      const uint32_t fresh = firstId + count - 1;
      expect(hashFor(fresh), 0);
      interner->alias(hashFor(fresh), fresh);
      const auto earlier = static_cast<uint32_t>(firstId + random() % count);
      for (const uint32_t id : {fresh, earlier, earlier, firstId, fresh}) expect(hashFor(id), id);
    }
  };
  std::vector<std::jthread> threads;
  for (const uint32_t firstId : {1, 10'000, (1 << 20) - 1500}) threads.emplace_back(work, firstId);
}

TEST(IdCache, ALoopIsLearnedInOneRound) {
  const auto cache = std::make_unique<IdCache>();
  int searches = 0;
  for (uint32_t event = 0; event < 5000; ++event) {
    const uint32_t id = event / 2 % 500 + 1;
    ASSERT_EQ(cache->find(hashFor(id), [&] { return ++searches, id; }), id);
  }
  EXPECT_EQ(searches, 500);
}

TEST(IdCache, VariantsOfAHashHaveTheirOwnIds) {
  const auto cache = std::make_unique<IdCache>();
  for (uint32_t event = 0; event < 100; ++event) {
    const uint32_t id = event / 2 % 5;
    ASSERT_EQ(cache->find(hashFor(1), [&] { return id; }, id * 512), id);
  }
}

}  // namespace
}  // namespace cuwhy
