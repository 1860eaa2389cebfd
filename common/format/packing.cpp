#include "common/format/packing.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

#include "common/format/checked.h"
#include "common/format/stream.h"

namespace cuwhy::format {
namespace {

constexpr size_t kWord = sizeof(uint64_t);
constexpr size_t kTimeWord = 1;
constexpr size_t kNotAfterWord = offsetof(BlockEnd, notAfter) / kWord;
static_assert(kNotAfterWord == 3 && sizeof(BlockEnd) == 5 * kWord);
constexpr size_t kShapeWord = offsetof(BlockBegin, shape) / kWord;
constexpr size_t kMostModelWords = 256;  // a change names its word in one byte

// A record's first byte. Its low three bits, and a change's, are a number's length less one.
constexpr uint8_t kHasDistance = 0x08;
constexpr uint8_t kHasChanges = 0x10;
constexpr uint8_t kIsPlain = 0x20;
constexpr uint8_t kIsNextNanosecond = 0x40;  // as the second record of a call is
// A change's second byte has, above the length, how many low bytes of the word are unchanged.
constexpr uint8_t kMoreChanges = 0x40;

struct PackedHeader {
  uint32_t recordBytes;
  uint32_t checksum;  // of the packed records
};

// Ends a chunk, after the copy of its definitions.
struct CopyTrailer {
  uint32_t bytes;
  uint32_t checksum;
};

uint64_t wordAt(const char* record, size_t index) {
  uint64_t word = 0;
  std::memcpy(&word, record + index * kWord, kWord);
  return word;
}

void setWord(char* record, size_t index, uint64_t word) {
  std::memcpy(record + index * kWord, &word, kWord);
}

// A record's first word is its type, size and thread.
RecordType typeIn(uint64_t firstWord) { return static_cast<RecordType>(firstWord & 0xffff); }
size_t sizeIn(uint64_t firstWord) { return firstWord >> 16 & 0xffff; }

// Nearly always, that field is the time of the record before.
bool hasNotAfter(uint64_t firstWord) {
  return static_cast<uint32_t>(firstWord) ==
         (sizeof(BlockEnd) << 16 | static_cast<uint32_t>(RecordType::BlockEnd));
}

class Packer {
 public:
  Packer(const char* records, char* out) : records_(records), out_(out) {}

  char* end() const { return out_; }

  // A change takes ten bytes at most, and numbers are stored as whole words.
  static size_t roomFor(size_t recordBytes) { return recordBytes / kWord * 10 + 2 * kWord; }

  [[gnu::flatten]] void add(const char* record, size_t bytes) {
    char* first = out_++;
    const uint64_t lastTime = time_;
    time_ = wordAt(record, kTimeWord);
    const size_t lastDistance = distance_;
    if (!findModel(record, bytes)) {
      *first = kIsPlain;
      out_ = std::copy_n(record, bytes, out_);
      return;
    }

    size_t flags = time_ == lastTime + 1 ? kIsNextNanosecond : put(time_ - lastTime);
    if (distance_ != lastDistance) {
      flags |= kHasDistance;
      setWord(out_, 0, distance_ / kWord);
      out_ += sizeof(uint16_t);
    }
    const char* model = record - distance_;
    char* lastChange = nullptr;
    const auto compare = [&](size_t index, uint64_t expected) {
      if (const uint64_t change = wordAt(record, index) ^ expected) [[unlikely]] {
        lastChange = putChange(index, change);
      }
    };
    // The two most frequent records take no loop.
    if (hasNotAfter(wordAt(record, 0))) {
      compare(2, wordAt(model, 2));
      compare(kNotAfterWord, lastTime);
      compare(4, wordAt(model, 4));
    } else {
      size_t index = kTimeWord + 1;
      if (bytes >= sizeof(BlockBegin)) {
#pragma GCC unroll 8
        for (; index < sizeof(BlockBegin) / kWord; ++index) compare(index, wordAt(model, index));
      }
      for (; index < bytes / kWord; ++index) compare(index, wordAt(model, index));
    }
    if (lastChange != nullptr) {
      flags |= kHasChanges;
      *lastChange ^= kMoreChanges;
    }
    *first = static_cast<char>(flags);
  }

 private:
  static constexpr unsigned kPlaceBits = 11;

  // Where an event happened, or which block has ended. The outputs of one compiled function differ
  // only in their shapes.
  static uint64_t siteOf(const char* record, uint64_t firstWord) {
    if (hasNotAfter(firstWord)) return wordAt(record, 2);
    const uint64_t shape = sizeIn(firstWord) == sizeof(BlockBegin) ? wordAt(record, kShapeWord) : 0;
    return wordAt(record, 2) + std::rotl(wordAt(record, 3), 16) + std::rotl(shape, 8);
  }

  // Sets the distance to an earlier record of the same type, size and thread. The best guess is the
  // one that followed the last model, then the last from the same site, then the last of any.
  bool findModel(const char* record, size_t bytes) {
    if (bytes < 4 * kWord || bytes > kMostModelWords * kWord) return false;
    const uint64_t kind = wordAt(record, 0);
    const uint64_t site = siteOf(record, kind);
    const auto isOfKind = [&](size_t distance) {
      return distance >= bytes && wordAt(record - distance, 0) == kind;
    };
    const auto isOfSite = [&](size_t distance) {
      return isOfKind(distance) && siteOf(record - distance, kind) == site;
    };
    if (isOfSite(distance_)) return true;

    const auto offset = static_cast<size_t>(record - records_);
    const auto replaceLast = [&](uint64_t key) {
      uint16_t& last = lastWords_[key * 0x9e3779b97f4a7c15 >> (64 - kPlaceBits)];
      return offset - std::exchange(last, static_cast<uint16_t>(offset / kWord)) * kWord;
    };
    const size_t toSite = replaceLast(kind + site * 0xc2b2ae3d27d4eb4f);
    const size_t toKind = replaceLast(kind);
    if (isOfSite(toSite)) {
      distance_ = toSite;
    } else if (!isOfKind(distance_) && isOfKind(toKind)) {
      distance_ = toKind;
    }
    return isOfKind(distance_);
  }

  // Gives its length less one.
  size_t put(uint64_t number) {
    const auto length = static_cast<size_t>(63 - std::countl_zero(number | 1)) / 8;
    setWord(out_, 0, number);
    out_ += length + 1;
    return length;
  }

  // Gives the place of its flags.
  char* putChange(size_t index, uint64_t change) {
    *out_++ = static_cast<char>(index);
    char* flags = out_++;
    const auto skipped = static_cast<size_t>(std::countr_zero(change)) / 8;
    *flags = static_cast<char>(kMoreChanges | skipped << 3 | put(change >> skipped * 8));
    return flags;
  }

  const char* records_;
  char* out_;
  uint64_t time_ = 0;
  size_t distance_ = 0;
  std::array<uint16_t, 1 << kPlaceBits> lastWords_{};
};

class Unpacker {
 public:
  Unpacker(std::string_view packed, std::span<char> records) : in_(packed), records_(records) {}

  bool isDone() const { return filled_ == records_.size(); }
  size_t unreadBytes() const { return in_.size(); }

  // False at the end, or at damage.
  bool takeRecord() {
    if (isDone()) return false;
    const uint64_t flags = take(1);
    const size_t bytes = (flags & kIsPlain) != 0 ? takePlain() : takeModelled(flags);
    if (bytes == 0 || isShort_) return false;
    time_ = wordAt(&records_[filled_], kTimeWord);
    filled_ += bytes;
    return true;
  }

 private:
  uint64_t take(size_t length) {
    const uint64_t number = load<uint64_t>(in_) & ~uint64_t{0} >> (64 - 8 * length);
    isShort_ = isShort_ || length > in_.size();
    in_.remove_prefix(std::min(length, in_.size()));
    return number;
  }

  bool isPossibleSize(size_t bytes) const {
    return bytes >= sizeof(RecordHeader) && bytes % kWord == 0 &&
           bytes <= records_.size() - filled_;
  }

  size_t takePlain() {
    const size_t bytes = sizeIn(load<uint64_t>(in_));
    if (!isPossibleSize(bytes) || bytes > in_.size()) return 0;
    in_.remove_prefix(in_.copy(&records_[filled_], bytes));
    return bytes;
  }

  size_t takeModelled(uint64_t flags) {
    const uint64_t time = time_ + ((flags & kIsNextNanosecond) != 0 ? 1 : take((flags & 7) + 1));
    if ((flags & kHasDistance) != 0) distance_ = take(sizeof(uint16_t)) * kWord;
    if (distance_ == 0 || distance_ > filled_) return 0;
    char* record = records_.data() + filled_;
    const uint64_t kind = wordAt(record - distance_, 0);
    const size_t bytes = sizeIn(kind);
    if (!isPossibleSize(bytes) || bytes > distance_) return 0;

    // A copy of a known size takes no call.
    if (bytes == sizeof(BlockBegin)) {
      std::memcpy(record, record - distance_, sizeof(BlockBegin));
    } else if (bytes == sizeof(BlockEnd)) {
      std::memcpy(record, record - distance_, sizeof(BlockEnd));
    } else {
      std::memcpy(record, record - distance_, bytes);
    }
    setWord(record, kTimeWord, time);
    if (hasNotAfter(kind)) setWord(record, kNotAfterWord, time_);
    for (bool hasMore = (flags & kHasChanges) != 0; hasMore;) {
      const size_t index = take(1);
      const uint64_t form = take(1);
      if (index <= kTimeWord || index >= bytes / kWord) return 0;
      setWord(record, index, wordAt(record, index) ^ take((form & 7) + 1) << (form & 0x38));
      hasMore = (form & kMoreChanges) != 0;
    }
    return bytes;
  }

  std::string_view in_;
  std::span<char> records_;
  size_t filled_ = 0;
  uint64_t time_ = 0;
  size_t distance_ = 0;
  bool isShort_ = false;
};

std::optional<std::string_view> copiedDefinitions(std::string_view packed) {
  if (packed.size() < sizeof(CopyTrailer)) return {};
  const size_t end = packed.size() - sizeof(CopyTrailer);
  const auto trailer = load<CopyTrailer>(packed.substr(end));
  if (trailer.bytes > end) return {};
  const std::string_view copy = packed.substr(end - trailer.bytes, trailer.bytes);
  return trailer.checksum == checksumOf(copy) ? std::optional(copy) : std::nullopt;
}

}  // namespace

std::string_view pack(std::string_view records, std::span<char> room) {
  if (room.size() < sizeof(PackedHeader)) return {};
  char* const body = room.data() + sizeof(PackedHeader);
  Packer packer(records.data(), body);
  const auto roomLeft = [&] {
    return static_cast<size_t>(room.data() + room.size() - packer.end());
  };
  std::string copy;
  for (size_t offset = 0; offset < records.size();) {
    const uint64_t kind = wordAt(&records[offset], 0);
    const size_t bytes = sizeIn(kind);
    if (bytes < sizeof(RecordHeader) || roomLeft() < Packer::roomFor(bytes)) return {};
    packer.add(&records[offset], bytes);
    if (isDefinition(typeIn(kind))) copy += records.substr(offset, bytes);
    offset += bytes;
  }
  const PackedHeader header{static_cast<uint32_t>(records.size()),
                            checksumOf({body, packer.end()})};
  std::memcpy(room.data(), &header, sizeof header);

  copy += bytesOf(CopyTrailer{static_cast<uint32_t>(copy.size()), checksumOf(copy)});
  if (roomLeft() < copy.size()) return {};
  return {room.data(), std::ranges::copy(copy, packer.end()).out};
}

bool unpack(std::string_view packed, std::string& records) {
  const auto header = load<PackedHeader>(packed);
  if (packed.size() >= sizeof header && header.recordBytes <= kMostPackedBytes) {
    std::string_view body = packed.substr(sizeof header);
    records.resize(header.recordBytes);
    Unpacker unpacker(body, records);
    while (unpacker.takeRecord()) {
    }
    body.remove_suffix(unpacker.unreadBytes());
    if (unpacker.isDone() && header.checksum == checksumOf(body)) return true;
  }
  records = copiedDefinitions(packed).value_or("");
  return false;
}

bool hasWholeDefinitions(std::string_view packed) { return copiedDefinitions(packed).has_value(); }

}  // namespace cuwhy::format
