#include "common/run_tally.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <set>

#include "common/size.h"

namespace cuwhy {
namespace {

TEST(RunTally, ABusyProcessCountsAheadAndStillGetsItsWholeShare) {
  std::string folder = testing::TempDir() + "tallyXXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  constexpr uint64_t kWrite = 32 * kKiB, kBound = 16 * kMiB;
  RunTally tally(folder);
  uint64_t written = 0;
  std::set<uint64_t> counts;
  while (tally.take(kWrite, RunTally::Use::Events, kBound)) {
    written += kWrite;
    const uint64_t counted = std::filesystem::file_size(folder + "/" + kTallyName) * 8 * kKiB;
    ASSERT_GE(counted, written);
    ASSERT_LE(counted, written + 512 * kKiB);
    counts.insert(counted);
  }
  EXPECT_EQ(written, kBound / 2);
  EXPECT_LT(counts.size(), written / kWrite / 4);
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace cuwhy
