#include "common/format/packing.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "common/format/stream.h"

namespace cuwhy::format {
namespace {

template <class Record>
void add(std::string& records, Record record, uint64_t time, std::string_view tail = {}) {
  record.header.size = static_cast<uint16_t>(sizeof record + tail.size());
  record.header.time = time;
  records.append(bytesOf(record)).append(tail);
}

std::string packed(std::string_view records) {
  std::string room(3 * records.size() + 100, '\0');
  return std::string(pack(records, room));
}

// Mostly one of a few, as in a job.
uint64_t generateWord() {
  const int form = *rc::gen::resize(100, rc::gen::inRange(0, 8));
  if (form < 6) return static_cast<uint64_t>(form % 2) << 40;
  return *rc::gen::resize(100, rc::gen::arbitrary<uint64_t>()) >> *rc::gen::inRange(0, 64);
}

std::string generateRecords() {
  std::string records;
  uint64_t time = generateWord();
  for (int count = *rc::gen::inRange(1, 60); count > 0; --count) {
    const uint64_t last = std::exchange(time, time + 1 + generateWord());
    const int kind = *rc::gen::resize(100, rc::gen::inRange(0, 5));
    if (kind == 0) {
      add(records, BlockBegin{.name = generateWord(), .bytes = generateWord()}, time);
    } else if (kind == 1) {
      add(records, BlockEnd{.name = generateWord(), .notAfter = last - generateWord()}, time);
    } else if (kind == 2) {
      add(records, Library{}, time);
    } else {
      std::string tail(*rc::gen::element<size_t>(0, 8, 1984, 1992, 2000), '\0');
      const uint64_t last8 = generateWord();
      add(records, Call{.unknownArguments = generateWord()}, time, tail.append(bytesOf(last8)));
    }
  }
  return records;
}

TEST(Packing, GivesBackWhatWentIn) {
  setenv("RC_PARAMS", "seed=1 max_success=300", 0);
  EXPECT_TRUE(rc::check([] {
    const std::string records = generateRecords();
    std::string unpacked;
    RC_ASSERT(unpack(packed(records), unpacked));
    RC_ASSERT(unpacked == records);
  }));
}

TEST(Packing, AWrongByteCostsAtMostTheEvents) {
  setenv("RC_PARAMS", "seed=1 max_success=300", 0);
  EXPECT_TRUE(rc::check([] {
    const std::string records = generateRecords();
    std::string bytes = packed(records);
    const size_t place = *rc::gen::resize(100, rc::gen::inRange<size_t>(0, bytes.size()));
    const bool isInCopy = place >= bytes.size() - definitionsIn(records).size() - 8;
    std::string unpacked;
    RC_ASSERT(unpack(bytes.substr(0, place), unpacked) == isInCopy);

    bytes[place] = static_cast<char>(bytes[place] ^ *rc::gen::inRange(1, 256));
    RC_ASSERT(unpack(bytes, unpacked) == isInCopy);
    RC_ASSERT(unpacked == (isInCopy ? records : definitionsIn(records)));
  }));
}

TEST(Packing, ADamagedCopyIsNotBelieved) {
  std::string records;
  add(records, Library{}, 1, "cublas13");
  std::string bytes = packed(records);
  bytes[bytes.find("cublas13")] = bytes[bytes.rfind("cublas13")] = 'k';
  std::string unpacked;
  EXPECT_FALSE(unpack(bytes, unpacked));
  EXPECT_EQ(unpacked, "");
}

TEST(Packing, TheOutputsOfOneCallAreToldApartByTheirShapes) {
  std::string records;
  uint64_t count = 0;
  for (; records.size() + sizeof(BlockBegin) <= kMostPackedBytes; ++count) {
    const auto output = static_cast<uint32_t>(count % 50 + 1);
    add(records, BlockBegin{.name = output << 6, .bytes = output << 10, .shape = output},
        count + 1);
  }
  EXPECT_LT(packed(records).size(), count * 2);
}

TEST(Packing, AFullChunkOfALoopTakesAFewBytesARecord) {
  std::string records;
  size_t count = 0;
  for (uint64_t time = 1000; records.size() + 104 <= kMostPackedBytes; time += 9000, count += 2) {
    const auto site = static_cast<uint32_t>(count % 100);
    add(records, BlockBegin{.origin = {.pythonStack = site}, .name = site << 20}, time);
    add(records, BlockEnd{.name = site << 20, .notAfter = time}, time + 4000);
  }
  EXPECT_LT(packed(records).size(), count * 7 / 2);
  std::string unpacked;
  EXPECT_TRUE(unpack(packed(records), unpacked));
  EXPECT_EQ(unpacked, records);

  std::string tooLittle(1000, '\0');
  EXPECT_TRUE(pack(records, tooLittle).empty());
}

}  // namespace
}  // namespace cuwhy::format
