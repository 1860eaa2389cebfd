#include "common/size.h"

#include <gtest/gtest.h>

#include <stdexcept>

namespace cuwhy {
namespace {

TEST(Size, ReadsWhatPeopleType) {
  for (const char* text :
       {"8G", "8GB", "8 GiB", "8g", "8Gi", " 8.0 gb\r\n", "8192MiB", "8\u00a0GiB"}) {
    EXPECT_EQ(parseSize(text), 8 * kGiB) << text;
  }
  EXPECT_EQ(parseSize("7.5g"), 7680 * kMiB);
  EXPECT_EQ(parseSize("7,5G"), 7680 * kMiB);
  EXPECT_EQ(parseSize(".5K"), 512);
  EXPECT_EQ(parseSize("0,125K"), 128);
}

TEST(Size, RefusesWhatIsAmbiguousOrNoSize) {
  for (const char* text :
       {"", "8", "G", "-1G", "8X", "8GG", "8G 2", "1e3M", "1,997M", "1.2.3G", "9999999T"}) {
    EXPECT_THROW(parseSize(text), std::invalid_argument) << text;
  }
}

TEST(Size, HasThreeDigits) {
  EXPECT_EQ(formatSize(0), "0 B");
  EXPECT_EQ(formatSize(1023), "1.00 KiB");
  EXPECT_EQ(formatSize(64 * kMiB), "64.0 MiB");
  EXPECT_EQ(formatSize(1000 * kMiB), "0.98 GiB");
  EXPECT_EQ(formatSize(1536 * kMiB), "1.50 GiB");
  EXPECT_EQ(formatSize(UINT64_MAX), "16.0 EiB");
}

}  // namespace
}  // namespace cuwhy
