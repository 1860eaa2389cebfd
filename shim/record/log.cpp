#include "record/log.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "common/file.h"
#include "common/folders.h"
#include "common/settings.h"
#include "format/packing.h"

namespace cuwhy {
namespace {

using format::ChunkHeader;

size_t chunkBytesFor(uint64_t maxBytes) {
  return std::min(format::kMostPackedBytes,
                  format::Shares(maxBytes).ring / format::kChunkCount / 4096 * 4096);
}

size_t ringBytesFor(uint64_t maxBytes) {
  return format::kRingHeaderBytes + format::kChunkCount * chunkBytesFor(maxBytes);
}

// An unlimited history never needs its summary, unless the disk fails.
size_t ringLimitFor(uint64_t maxBytes) {
  return ringBytesFor(maxBytes) + std::min(format::Shares(maxBytes).summary, 256 * kMiB) -
         format::kRingHeaderBytes;
}

}  // namespace

Log::Log(const std::string& folder, uint64_t maxBytes, uint32_t launcherPid)
    : stem_(folder + "/" + claimName(folder, "", format::kHistorySuffix)),
      ring_(stem_, ringBytesFor(maxBytes), ringLimitFor(maxBytes)),
      history_(stem_ + std::string(format::kHistorySuffix), startHeader(maxBytes, launcherPid)),
      summary_(ring_) {
  roomBytes_ = header_->chunkBytes - sizeof(ChunkHeader);
  startNextChunk();
}

format::RingHeader& Log::startHeader(uint64_t maxBytes, uint32_t launcherPid) {
  format::FileHeader file{};
  format::kMagic.copy(file.magic, sizeof file.magic);
  file.version = format::kVersion;
  file.pid = static_cast<uint32_t>(getpid());
  file.parentPid = static_cast<uint32_t>(getppid());
  file.launcherPid = launcherPid;
  file.startTime = clock_.ask();
  hostName().copy(file.host, sizeof file.host - 1);

  header_ = reinterpret_cast<format::RingHeader*>(ring_.data());
  header_->chunkBytes = static_cast<uint32_t>(chunkBytesFor(maxBytes));
  header_->maxBytes = maxBytes;
  header_->file = file;
  return *header_;
}

[[gnu::cold, gnu::noinline]] void Log::identifyThread() const noexcept {
  static std::atomic<uint16_t> threadsSeen = 0;
  cuwhyThread.log = this;
  cuwhyThread.id = static_cast<uint32_t>(syscall(SYS_gettid));
  cuwhyThread.inFlightSlot = threadsSeen++ % format::kInFlightSlots;
  // These may be the parent's.
  cuwhyThread.forwardLines = nullptr;
  cuwhyThread.areNodesRoutine = false;
}

bool Log::hasRoomForDefinitions() const {
  // Kept back for the definitions that no event can do without.
  constexpr uint64_t kEssentialBytes = 65536;
  // Each also takes memory in the job.
  const uint64_t share = format::Shares(header_->maxBytes).definitions;
  return definitionBytes_.load(std::memory_order_relaxed) <
         std::min(share, std::max(share / 4, 8 * kMiB)) - kEssentialBytes;
}

void Log::markEnding(format::Ending ending, int exitCode) const {
  header_->exitCode = exitCode & 0xff;
  header_->exitTime = std::max(clock_.ask(), lastTime());
  std::atomic_ref(header_->ending).store(ending);
}

void Log::unspool() {
  const std::scoped_lock lock(lock_);
  ring_.unspool();
}

void Log::copyHomeSoon() {
  if (header_->file.launcherPid != 0) return;
  copying_.spend([&] {
    const std::scoped_lock lock(lock_);
    ring_.copyHome();
  });
}

[[gnu::noinline]] void Log::startNextChunk() {
  const size_t offset = sequence_ % format::kChunkCount * header_->chunkBytes;
  auto* next = reinterpret_cast<ChunkHeader*>(ring_.data() + format::kRingHeaderBytes + offset);
  if (next->usedBytes != 0) {
    const std::string_view records(reinterpret_cast<char*>(next + 1), next->usedBytes);
    history_.append(next->sequence, records);
    summary_.fold(records);
  }
  std::atomic_ref(next->usedBytes).store(0);
  std::atomic_ref(next->sequence).store(++sequence_);
  chunk_ = next;
  usedBytes_ = 0;
}

}  // namespace cuwhy
