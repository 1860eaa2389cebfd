// What each process has taken of one GPU's budget, in a file that they all map.
//
// A process adds to its own slot, sums all the slots, and takes the addition back if the sum is
// over. There is no lock for a stopped process to hold, and no total for a killed one to leave
// wrong. A slot counts while its owner holds a lock on the file, which its mapping keeps until it
// dies.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

namespace cuwhy {

class Ledger {
 public:
  // Never null. If the file cannot be used, it says so and counts this process alone.
  static Ledger* join(const std::string& budget, const std::string& gpu,
                      std::optional<uint64_t> wantedCap);

  // 0 if none was wanted and the budget is not live.
  uint64_t cap() const { return cap_; }

  bool reserve(uint64_t bytes);
  // For memory that is known only once it has been taken.
  void add(uint64_t bytes) { own_->word += bytes; }
  void release(uint64_t bytes) { own_->word -= bytes; }

  uint64_t ownBytes() const;
  // It may count the dead.
  uint64_t sum() const;
  uint64_t sumOfTheLiving();

  void noteContext(uint64_t bytes) { own_->contextBytes = bytes; }
  // The least that a member's context has taken; 0 if none has been measured.
  uint64_t knownContextBytes() const;

 private:
  static constexpr uint32_t kSlots = 1024;
  struct Slot {
    std::atomic<uint64_t> word;  // a generation, above the bytes
    std::atomic<uint64_t> contextBytes;
  };
  struct Table {
    std::atomic<uint32_t> slotsEverUsed;
    std::array<Slot, kSlots> slots;
  };

  void map(const std::string& budget, const std::string& gpu, std::optional<uint64_t> wantedCap);
  bool tryToReserve(uint64_t bytes);
  bool reserveAfterReaping(uint64_t bytes);
  uint32_t slotsInUse() const;
  void reap();

  Table* table_ = nullptr;
  Slot* own_ = nullptr;
  uint64_t cap_ = 0;
  std::string path_;
  ino_t inode_ = 0;
};

}  // namespace cuwhy
