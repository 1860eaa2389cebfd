#include "cap/ledger.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <mutex>
#include <system_error>

#include "common/cap_membership.h"
#include "common/shared_file.h"
#include "record/harmless.h"

namespace cuwhy {
namespace {

constexpr int kByteBits = 52;
constexpr uint64_t kByteMask = (uint64_t{1} << kByteBits) - 1;

// A child that was forked while the descriptor is open would keep a dead parent's slot alive.
std::mutex registering;

void excludeForks() {
  static std::atomic<bool> isArranged = false;
  if (isArranged.exchange(true)) return;
  const auto unlock = [] { registering.unlock(); };
  pthread_atfork([] { registering.lock(); }, unlock, unlock);
}

// Who holds a lock on the ledger. systemd deletes shared memory at logout, and a new file of the
// same name would make every owner look dead. The kernel still lists the locks of the deleted one.
class Owners {
 public:
  Owners(const std::string& path, ino_t inode) : file_(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK) {
    if (struct stat status{}; file_ && fstat(file_.get(), &status) == 0 && status.st_ino == inode) {
      return;
    }
    file_ = Descriptor();
    inodeField_ = ":" + std::to_string(inode) + " ";
  }

  bool has(off_t slot) const {
    if (file_) return findLock(file_, slot, slot + 1).has_value();
    // The list is not read in one piece, so a line can be missed once.
    return isListed(slot) || isListed(slot);
  }

 private:
  bool isListed(off_t slot) const {
    const std::string locks = readFile("/proc/locks");
    const std::string range = std::to_string(slot) + " " + std::to_string(slot) + "\n";
    // If not even our own locks are there, the list says nothing.
    return locks.find(inodeField_) == std::string::npos ||
           locks.find(inodeField_ + range) != std::string::npos;
  }

  Descriptor file_;
  std::string inodeField_;
};

}  // namespace

Ledger* Ledger::join(const std::string& budget, const std::string& gpu,
                     std::optional<uint64_t> wantedCap) {
  auto* ledger = new Ledger;
  try {
    ledger->map(budget, gpu, wantedCap);
  } catch (const std::system_error& error) {
    warn(std::string("the cap counts this process alone: ") + error.what());
    ledger->table_ = new Table{1};
    ledger->own_ = ledger->table_->slots.data();
    ledger->cap_ = wantedCap.value_or(0);
  }
  return ledger;
}

void Ledger::map(const std::string& budget, const std::string& gpu,
                 std::optional<uint64_t> wantedCap) {
  static_assert(sizeof(Table) <= kLedgerBytes);
  const HarmlessIo harmless;
  excludeForks();
  const std::scoped_lock lock(registering);
  removeIdleSharedFiles();
  const CapMembership member = joinBudget(budget, gpu, wantedCap);
  uint32_t index = 0;
  while (index < kSlots && !lockByte(member.file, index, Lock::Exclusive)) ++index;
  if (index == kSlots) throwErrno(member.path + " has no free slot");

  struct stat status{};
  void* mapping =
      mmap(nullptr, sizeof(Table), PROT_READ | PROT_WRITE, MAP_SHARED, member.file.get(), 0);
  if (mapping == MAP_FAILED || fstat(member.file.get(), &status) != 0) {
    throwErrno("cannot map " + member.path);
  }
  madvise(mapping, sizeof(Table), MADV_DONTFORK);
  table_ = static_cast<Table*>(mapping);
  own_ = &table_->slots[index];
  cap_ = member.bytes;
  path_ = member.path;
  inode_ = status.st_ino;

  // A new generation, so that a reaper who judged the last owner cannot clear this one.
  own_->word = (own_->word | kByteMask) + 1;
  own_->contextBytes = 0;
  uint32_t used = table_->slotsEverUsed;
  while (used <= index && !table_->slotsEverUsed.compare_exchange_weak(used, index + 1)) {
  }
}

bool Ledger::reserve(uint64_t bytes) {
  return bytes == 0 || tryToReserve(bytes) || reserveAfterReaping(bytes);
}

[[gnu::cold, gnu::noinline]] bool Ledger::reserveAfterReaping(uint64_t bytes) {
  reap();
  // Two requests for the last room can each push the other over, and both step back.
  for (int attempt = 0; attempt < 3; ++attempt) {
    if (tryToReserve(bytes)) return true;
    if (bytes > cap_ || sum() + bytes > cap_) return false;
    sched_yield();
  }
  return false;
}

bool Ledger::tryToReserve(uint64_t bytes) {
  // The first look keeps a hopeless request from crowding out others for a moment.
  if (bytes > cap_ || sum() + bytes > cap_) return false;
  add(bytes);
  if (sum() <= cap_) return true;
  release(bytes);
  return false;
}

uint32_t Ledger::slotsInUse() const { return std::min(table_->slotsEverUsed.load(), kSlots); }

uint64_t Ledger::ownBytes() const { return own_->word & kByteMask; }

uint64_t Ledger::sum() const {
  uint64_t bytes = 0;
  for (uint32_t index = slotsInUse(); index-- > 0;) bytes += table_->slots[index].word & kByteMask;
  return bytes;
}

uint64_t Ledger::sumOfTheLiving() {
  reap();
  return sum();
}

uint64_t Ledger::knownContextBytes() const {
  uint64_t least = 0;
  for (uint32_t index = slotsInUse(); index-- > 0;) {
    const Slot& slot = table_->slots[index];
    const uint64_t bytes = (slot.word & kByteMask) != 0 ? slot.contextBytes.load() : 0;
    if (bytes != 0 && (least == 0 || bytes < least)) least = bytes;
  }
  return least;
}

void Ledger::reap() {
  if (sum() == ownBytes()) return;
  const HarmlessIo harmless;
  const Owners owners(path_, inode_);
  for (uint32_t index = slotsInUse(); index-- > 0;) {
    Slot& slot = table_->slots[index];
    uint64_t word = slot.word;
    if (&slot != own_ && (word & kByteMask) != 0 && !owners.has(index)) {
      slot.word.compare_exchange_strong(word, word & ~kByteMask);
    }
  }
}

}  // namespace cuwhy
