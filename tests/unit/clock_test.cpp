#include "record/clock.h"

#include <gtest/gtest.h>

namespace cuwhy {
namespace {

// Processes are merged by their times, so each must keep to the system's clock.
TEST(Clock, StaysWithinMicrosecondsOfTheSystems) {
  constexpr uint64_t kTolerance = 5000;
  Clock clock;
  for (const uint64_t end = clock.ask() + 60'000'000; clock.ask() < end;) {
    const uint64_t before = clock.ask();
    const uint64_t time = clock.now();
    ASSERT_GE(time + kTolerance, before);
    ASSERT_LE(time, clock.ask() + kTolerance);
  }
}

}  // namespace
}  // namespace cuwhy
