#include "read/process_reader.h"

#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "common/file.h"
#include "format/packing.h"
#include "read/progress.h"

namespace cuwhy {
namespace {

using format::ChunkForm;
using format::ChunkHeader;
using format::RecordType;

constexpr uint32_t kLargestChunk = 1 << 20;
constexpr uint64_t kLargestSummary = uint64_t{257} << 20;
constexpr int kReadFlags = O_RDONLY | O_NONBLOCK;

uint64_t sizeOf(const Descriptor& file) {
  struct stat status{};
  return fstat(file.get(), &status) == 0 ? static_cast<uint64_t>(status.st_size) : 0;
}

}  // namespace

std::string ringPathOf(const std::string& stem) {
  std::string inDump = stem + std::string(format::kRingSuffix);
  std::string spooled = readFile(stem + std::string(format::kSpooledSuffix), PATH_MAX);
  return spooled.ends_with(baseName(inDump)) && access(spooled.c_str(), R_OK) == 0 ? spooled
                                                                                   : inDump;
}

bool isRingInUse(const std::string& path) {
  struct flock lock{};
  lock.l_type = F_RDLCK;
  return fcntl(Descriptor(path, kReadFlags).get(), F_OFD_GETLK, &lock) == 0 &&
         lock.l_type != F_UNLCK;
}

ProcessReader::ProcessReader(const std::string& stem) : stem_(stem) {
  // The ring first: if the process is running, the history can then only be ahead of it.
  readRing(ringPathOf(stem));
  const Descriptor history(stem + std::string(format::kHistorySuffix), kReadFlags);
  const std::string start = readAt(history, 0, sizeof header_.file);
  if (!start.starts_with(format::kMagic)) {
    isHistoryRead_ = true;
    reportDamage(format::kHistorySuffix, "is missing or damaged");
  } else if (!hasRing_) {
    header_.file = format::load<format::FileHeader>(start);
  }
  header_.file.host[sizeof header_.file.host - 1] = '\0';
}

void ProcessReader::readRing(const std::string& path) {
  isRunning_ = isRingInUse(path);
  const Descriptor file(path, kReadFlags);
  const std::string start = readAt(file, 0, sizeof header_);
  const auto header = format::load<format::RingHeader>(start);
  if (start.size() < sizeof header || !start.starts_with(format::kMagic) ||
      header.chunkBytes <= sizeof(ChunkHeader) || header.chunkBytes > kLargestChunk) {
    reportDamage(format::kRingSuffix,
                 "is missing or damaged, so the process's last events are lost");
    return;
  }
  header_ = header;
  hasRing_ = true;

  uint64_t offset = format::kRingHeaderBytes;
  for (size_t i = 0; i < format::kChunkCount; ++i, offset += header.chunkBytes) {
    const auto readHeader = [&] {
      return format::load<ChunkHeader>(readAt(file, offset, sizeof(ChunkHeader)));
    };
    const ChunkHeader chunk = readHeader();
    const size_t used = std::min<size_t>(chunk.usedBytes, header.chunkBytes - sizeof chunk);
    // An ended process's chunks are read when their turn comes: a run may have thousands.
    std::string records = isRunning_ ? readAt(file, offset + sizeof chunk, used) : "";
    // A running process may have taken the chunk for new records meanwhile.
    if (used != 0 && offset + sizeof chunk < sizeOf(file) &&
        readHeader().sequence == chunk.sequence) {
      ring_.push_back({chunk.sequence, offset + sizeof chunk, used, std::move(records)});
    }
  }
  if (header.summaryBytes > kLargestSummary) {
    reportDamage(format::kRingSuffix, "has a damaged summary");
    header_.summaryBytes = 0;
  }
  if (sizeOf(file) < offset + header_.summaryBytes) {
    reportDamage(format::kRingSuffix, "is cut short");
  }
  std::ranges::sort(ring_, {}, &RingChunk::sequence);
  summaryOffset_ = offset;
  summary_ = isRunning_ ? readFromRing(offset, header_.summaryBytes) : "";
}

// The launcher's helper may have moved the ring home since.
std::string ProcessReader::readFromRing(uint64_t offset, uint64_t bytes) const {
  const Descriptor file(ringPathOf(stem_), kReadFlags);
  return readAt(file, offset, std::min(bytes, sizeOf(file)));
}

void ProcessReader::refresh() {
  if (hasRing_ && !isRunning_) return;
  ring_.clear();
  // A process that was only just starting had no files to read.
  if (!hasRing_) damage_.clear();
  readRing(ringPathOf(stem_));
  header_.file.host[sizeof header_.file.host - 1] = '\0';
  isHistoryRead_ = false;
  seenUntil_ = newestTime_;
  if (lastWholeChunk_ > lastHistoryChunk_) --lastWholeChunk_;
}

std::optional<Event> ProcessReader::next() {
  for (;;) {
    if (source_ == Event::Source::Gap) {
      source_ = Event::Source::Summary;
      return Event{Event::Source::Gap, {}, time_, header_.foldedBackwardRuns};
    }
    if (const auto record = format::takeRecord(unread_)) {
      if (source_ == Event::Source::Stream && record->header.time <= seenUntil_ && seenUntil_ != 0)
        continue;
      newestTime_ = std::max(newestTime_, record->header.time);
      if (format::isDefinition(record->header.type)) {
        definitions_.add(*record);
        continue;
      }
      time_ = std::max(time_, record->header.time);
      return Event{source_, *record, time_};
    }
    if (!unread_.empty()) reportDamage("", "has damaged records, which were skipped");
    unread_ = {};
    if (!nextStretch()) return std::nullopt;
    unread_ = stretch_;
  }
}

[[gnu::noinline]] bool ProcessReader::nextStretch() {
  const bool isAfterSummary =
      std::exchange(source_, Event::Source::Stream) == Event::Source::Summary;
  if (!isHistoryRead_ && nextHistoryChunk()) return true;
  isHistoryRead_ = true;

  while (!ring_.empty() && ring_.front().sequence <= lastWholeChunk_) ring_.pop_front();
  if (ring_.empty()) return false;
  if (RingChunk& first = ring_.front(); first.records.empty())
    first.records = readFromRing(first.offset, first.bytes);
  const bool isMissingChunks = ring_.front().sequence != lastWholeChunk_ + 1;
  if ((isMissingChunks || hasSkippedEvents_) && !isAfterSummary) {
    if (isMissingChunks && !wasBounded() && !isRunning_) {
      reportDamage(format::kHistorySuffix, "is cut short");
    }
    hasSkippedEvents_ = false;
    queueSummary();
    return true;
  }
  lastWholeChunk_ = ring_.front().sequence;
  stretch_ = std::move(ring_.front().records);
  ring_.pop_front();
  return true;
}

bool ProcessReader::nextHistoryChunk() {
  // Opened anew each time: a run may have more processes than we may have descriptors.
  const Descriptor history(stem_ + std::string(format::kHistorySuffix), kReadFlags);
  const auto chunk =
      format::load<ChunkHeader>(readAt(history, historyOffset_, sizeof(ChunkHeader)));
  if (chunk.usedBytes == 0) return false;
  const bool hasEvents = chunk.form != ChunkForm::Definitions;
  if (chunk.usedBytes > kLargestChunk || chunk.form > ChunkForm::Packed ||
      (hasEvents && chunk.sequence != lastHistoryChunk_ + 1)) {
    reportDamage(format::kHistorySuffix, "is damaged, and was read only up to there");
    return false;
  }
  std::string stored = readAt(history, historyOffset_ + sizeof chunk, chunk.usedBytes);
  // The process died while it wrote this, so the ring still has it.
  if (stored.size() < chunk.usedBytes) return false;
  if (chunk.form != ChunkForm::Packed) {
    stretch_ = std::move(stored);
  } else if (!format::unpack(stored, stretch_)) {
    reportDamage(format::kHistorySuffix, "has damaged records, which were skipped");
    hasSkippedEvents_ = true;
  }
  historyOffset_ += sizeof chunk + chunk.usedBytes;
  if (hasEvents) lastHistoryChunk_ = chunk.sequence;
  lastWholeChunk_ = std::max(lastWholeChunk_, lastHistoryChunk_);
  Progress::advanceCurrent(chunk.usedBytes);
  return true;
}

void ProcessReader::queueSummary() {
  const uint64_t gapEnd = format::load<format::RecordHeader>(ring_.front().records).time;
  std::vector<format::RecordView> kept;
  const std::string summary =
      isRunning_ ? std::move(summary_) : readFromRing(summaryOffset_, header_.summaryBytes);
  std::string_view rest = summary;
  while (const auto record = format::takeRecord(rest)) {
    const RecordType type = record->header.type;
    const uint64_t time = record->header.time;
    // The summary covers the whole run, and the streams on either side have their own part of it.
    if (type == RecordType::BlockBegin ||
        (type != RecordType::Vacant && time > time_ && time < gapEnd)) {
      kept.push_back(*record);
    }
  }
  std::ranges::sort(kept, {}, [](const format::RecordView& record) {
    return std::pair(record.header.type == RecordType::BlockBegin, record.header.time);
  });
  stretch_.clear();
  for (const auto& record : kept) stretch_ += record.bytes;
  source_ = Event::Source::Gap;
}

bool ProcessReader::wasBounded() const {
  const uint64_t share =
      header_.file.version == 1 ? header_.maxBytes / 2 : format::Shares(header_.maxBytes).start;
  return header_.lossTime != 0 || historyOffset_ + 2 * header_.chunkBytes > share;
}

[[gnu::noinline]] void ProcessReader::reportDamage(std::string_view suffix,
                                                   const std::string& what) {
  const std::string sentence =
      std::string(baseName(stem_)) + std::string(suffix) + " " + what + ".";
  if (std::ranges::find(damage_, sentence) == damage_.end()) damage_.push_back(sentence);
}

}  // namespace cuwhy
