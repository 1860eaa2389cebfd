#include "record/log.h"

#include <algorithm>
#include <cstring>
#include <ctime>

#include "common/file.h"
#include "common/folders.h"
#include "common/settings.h"
#include "record/harmless.h"
#include "record/process.h"

namespace cuwhy {
namespace {

using format::ChunkHeader;

uint64_t steadyClock() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + static_cast<uint64_t>(now.tv_nsec);
}

size_t chunkBytesFor(uint64_t maxBytes) {
  return std::min(512 * kKiB, maxBytes / 32 / 4096 * 4096);
}

size_t ringBytesFor(uint64_t maxBytes) {
  return format::kRingHeaderBytes + format::kChunkCount * chunkBytesFor(maxBytes);
}

// An unlimited history never needs its summary, unless the disk fails.
size_t ringLimitFor(uint64_t maxBytes) {
  return ringBytesFor(maxBytes) + std::min(maxBytes / 4, 256 * kMiB) - format::kRingHeaderBytes;
}

std::string definitionsIn(std::string_view records) {
  std::string definitions;
  while (const auto record = format::takeRecord(records)) {
    if (format::isDefinition(record->header.type)) definitions += record->bytes;
  }
  return definitions;
}

}  // namespace

Log::Log(const std::string& folder, uint64_t maxBytes, uint32_t launcherPid)
    : maxBytes_(maxBytes),
      clockOffset_(wallClock() - steadyClock()),
      stem_(folder + "/" + claimName(folder, "", format::kHistorySuffix)),
      ring_(stem_, ringBytesFor(maxBytes), ringLimitFor(maxBytes)),
      summary_(ring_) {
  format::FileHeader file{};
  format::kMagic.copy(file.magic, sizeof file.magic);
  file.version = format::kVersion;
  file.pid = static_cast<uint32_t>(getpid());
  file.parentPid = static_cast<uint32_t>(getppid());
  file.launcherPid = launcherPid;
  file.startTime = now();
  hostName().copy(file.host, sizeof file.host - 1);

  header().chunkBytes = static_cast<uint32_t>(chunkBytesFor(maxBytes));
  header().maxBytes = maxBytes;
  header().file = file;
  chunkAt(sequence_).sequence = sequence_;
  const Descriptor history(stem_ + std::string(format::kHistorySuffix), O_WRONLY);
  if (!history || !writeAt(history, format::bytesOf(file), 0)) {
    throwErrno("cannot write to " + folder);
  }
}

void Log::markEnding(format::Ending ending, int exitCode) const {
  header().exitCode = exitCode & 0xff;
  header().exitTime = now();
  std::atomic_ref(header().ending).store(ending);
}

void Log::unspool() {
  const std::scoped_lock lock(mutex_);
  ring_.unspool();
}

void Log::copyHomeSoon() {
  if (header().file.launcherPid != 0) return;
  copying_.spend([&] {
    const std::scoped_lock lock(mutex_);
    ring_.copyHome();
  });
}

void Log::appendBytes(std::string_view fixed, std::string_view tail) {
  tail = tail.substr(0, format::kMaxRecordSize - fixed.size());
  auto record = format::load<format::RecordHeader>(fixed);
  record.size = static_cast<uint16_t>((fixed.size() + tail.size() + 7) & ~size_t{7});
  record.thread = threadId();

  const std::scoped_lock lock(mutex_);
  if (sizeof(ChunkHeader) + chunkAt(sequence_).usedBytes + record.size > header().chunkBytes) {
    startNextChunk();
  }
  record.time = std::max(now(), lastTime() + 1);
  lastTime_.store(record.time, std::memory_order_release);
  if (format::isDefinition(record.type)) definitionBytes_ += record.size;

  ChunkHeader& chunk = chunkAt(sequence_);
  char* place = reinterpret_cast<char*>(&chunk + 1) + chunk.usedBytes;
  std::memset(place + record.size - 8, 0, 8);
  fixed.copy(place, fixed.size());
  std::memcpy(place, &record, sizeof record);
  tail.copy(place + fixed.size(), tail.size());
  std::atomic_ref(chunk.usedBytes).store(chunk.usedBytes + record.size, std::memory_order_release);
}

void Log::startNextChunk() {
  ChunkHeader& chunk = chunkAt(sequence_ + 1);
  if (chunk.usedBytes != 0) {
    const std::string_view records(reinterpret_cast<char*>(&chunk + 1), chunk.usedBytes);
    appendToHistory(chunk, records);
    summary_.fold(records);
  }
  std::atomic_ref(chunk.usedBytes).store(0);
  std::atomic_ref(chunk.sequence).store(++sequence_);
}

void Log::appendToHistory(const ChunkHeader& chunk, std::string_view records) {
  if (header().lossTime != 0) return;
  const uint64_t firstTime = format::load<format::RecordHeader>(records).time;
  pastBound_ = pastBound_ || historyBytes_ + sizeof chunk + records.size() > maxBytes_ / 2;
  std::string definitions;
  if (pastBound_) {
    definitions = definitionsIn(records);
    records = definitions;
    if (records.empty() || historyBytes_ + sizeof chunk + records.size() > maxBytes_ / 8 * 5) {
      return;
    }
  }

  const ChunkHeader kept{chunk.sequence, static_cast<uint32_t>(records.size()), pastBound_};
  const HarmlessIo harmless;
  const Descriptor history(stem_ + std::string(format::kHistorySuffix), O_WRONLY);
  if (history && writeAt(history, format::bytesOf(kept), historyBytes_) &&
      writeAt(history, records, historyBytes_ + sizeof kept)) {
    historyBytes_ += sizeof kept + records.size();
    return;
  }
  header().lossErrno = errno;
  header().lossTime = firstTime;
  warn("cannot write " + stem_ + std::string(format::kHistorySuffix) + ": " +
       std::strerror(header().lossErrno) + "; the record is incomplete from " +
       timeStamp(static_cast<std::time_t>(firstTime / 1'000'000'000)) + " on");
}

ChunkHeader& Log::chunkAt(uint64_t sequence) const {
  const size_t offset = (sequence - 1) % format::kChunkCount * header().chunkBytes;
  return *reinterpret_cast<ChunkHeader*>(ring_.data() + format::kRingHeaderBytes + offset);
}

// Steady, so that setting the system's clock cannot reorder a run.
uint64_t Log::now() const { return steadyClock() + clockOffset_; }

}  // namespace cuwhy
