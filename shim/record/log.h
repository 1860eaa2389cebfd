// A process's log. Records go into the current chunk of the mapped ring. Before a chunk is used
// again it is appended to the history, while the bound allows, and folded into the summary.
//
// The bound is shared out as: half for the start of the run, an eighth for definitions, an eighth
// at most for the chunks, and a quarter for the summary.
#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <string_view>

#include <algorithm>
#include "format/files.h"
#include "format/stream.h"
#include "record/ring_file.h"
#include "record/summary.h"
#include "record/time_share.h"

namespace cuwhy {

class Log {
 public:
  // Takes a name in `folder` that no other process has. Throws std::system_error.
  Log(const std::string& folder, uint64_t maxBytes, uint32_t launcherPid);

  // Fills in the record's size, thread and time. A tail that is too long is cut.
  template <class Record>
  void append(const Record& record, std::string_view tail = {}) {
    appendBytes(format::bytesOf(record), tail);
  }

  // No record written so far is later, and every record to come is.
  uint64_t lastTime() const { return lastTime_.load(std::memory_order_acquire); }

  // False once definitions have used their share; events then go without new stacks.
  bool hasRoomForDefinitions() const {
    return definitionBytes_.load(std::memory_order_relaxed) < definitionShare() - kEssentialBytes;
  }

  format::RingHeader& header() const {
    return *reinterpret_cast<format::RingHeader*>(ring_.data());
  }

  // Safe in a signal handler.
  void markEnding(format::Ending ending, int exitCode) const;

  void unspool();
  // For a ring in local storage that no launcher's helper copies out, in case the process is
  // killed.
  void copyHomeSoon();

 private:
  // Kept back for the definitions that no event can do without.
  static constexpr uint64_t kEssentialBytes = 65536;

  // Each also takes memory in the job.
  uint64_t definitionShare() const {
    return std::min(maxBytes_ / 8, std::max<uint64_t>(maxBytes_ / 32, 8 << 20));
  }
  void appendBytes(std::string_view fixed, std::string_view tail);
  void startNextChunk();
  void appendToHistory(const format::ChunkHeader& chunk, std::string_view records);
  format::ChunkHeader& chunkAt(uint64_t sequence) const;
  uint64_t now() const;

  const uint64_t maxBytes_;
  const uint64_t clockOffset_;
  const std::string stem_;
  RingFile ring_;
  Summary summary_;
  TimeShare copying_{std::chrono::milliseconds(100), 100};

  std::mutex mutex_;
  uint64_t sequence_ = 1;
  uint64_t historyBytes_ = sizeof(format::FileHeader);
  bool pastBound_ = false;
  std::atomic<uint64_t> lastTime_ = 0;
  std::atomic<uint64_t> definitionBytes_ = 0;
};

}  // namespace cuwhy
