#include "common/run_tally.h"

#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "common/file.h"
#include "common/settings.h"

namespace cuwhy {
namespace {

constexpr uint64_t kBytesPerMark = 8 * kKiB;
constexpr uint64_t kMostAhead = 512 * kKiB;

}  // namespace

uint64_t boundOfRun(uint64_t maxLog) {
  constexpr uint64_t kMostRanks = 65536;
  uint64_t processes = 16;
  for (const char* name :
       {"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const uint64_t ranks = std::strtoull(environmentValue(name).c_str(), nullptr, 10);
    processes = std::max(processes, std::min(ranks, kMostRanks));
  }
  return maxLog >= kUnlimited / processes ? kUnlimited : maxLog * processes;
}

bool RunTally::hasRoom(uint64_t bytes, Use use, uint64_t runBytes) const {
  if (use == Use::Always || runBytes == kUnlimited) return true;
  const Descriptor file(path_, O_WRONLY | O_CREAT | O_NONBLOCK);
  struct stat status{};
  // Then the write itself will fail, and say why.
  if (!file || fstat(file.get(), &status) != 0) return true;
  const uint64_t taken = static_cast<uint64_t>(status.st_size) * kBytesPerMark;
  // Some filesystems tell no size.
  if (struct statfs system{}; fstatfs(file.get(), &system) == 0 && system.f_blocks != 0) {
    const uint64_t room = system.f_bavail * static_cast<uint64_t>(system.f_bsize) + taken;
    runBytes = std::min(runBytes, room / kRunPartsOfDisk);
  }
  return taken + bytes <= runBytes / 4 * static_cast<uint64_t>(use);
}

bool RunTally::take(uint64_t bytes, Use use, uint64_t runBytes) {
  if (bytes > paidAhead_ && runBytes != kUnlimited) {
    const uint64_t needed = (bytes - paidAhead_ + kBytesPerMark - 1) / kBytesPerMark;
    // A busy process pays for some writes to come, and so seldom opens the shared file.
    const uint64_t ahead = std::min(taken_ / 4, kMostAhead) / kBytesPerMark;
    const auto fits = [&](uint64_t count) { return hasRoom(count * kBytesPerMark, use, runBytes); };
    const bool paysAhead = ahead != 0 && fits(needed + ahead);
    if (!paysAhead && !fits(needed)) return false;
    const uint64_t marks = paysAhead ? needed + ahead : needed;
    mark(kSpaceMark, marks);
    paidAhead_ += marks * kBytesPerMark;
  }
  paidAhead_ = minusOrZero(paidAhead_, bytes);
  if (use == Use::Events) taken_ += bytes;
  return true;
}

void RunTally::mark(char mark, uint64_t count) const {
  const Descriptor file(path_, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK);
  std::array<char, 256> marks{};
  marks.fill(mark);
  while (count != 0) {
    const ssize_t written =
        write(file.get(), marks.data(), std::min<uint64_t>(count, marks.size()));
    if (written <= 0) return;
    count -= static_cast<uint64_t>(written);
  }
}

}  // namespace cuwhy
