// One process's records in order, from its history and its ring, in constant memory.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "format/files.h"
#include "read/definitions.h"

namespace cuwhy {

struct Event {
  enum class Source : uint8_t {
    Stream,
    // No record: events were dropped here. The live blocks that follow replace those so far.
    Gap,
    // What was kept of the dropped events.
    Summary,
  };

  Source source = Source::Stream;
  format::RecordView record;  // valid until the next event is read
  uint64_t time = 0;          // never falls, although a summary's blocks are older
  uint64_t backwardRuns = 0;  // at a gap: how many there had been by its end
};

class ProcessReader {
 public:
  explicit ProcessReader(const std::string& stem);

  // Definitions are taken in, not returned.
  std::optional<Event> next();
  // Once next() has given nothing: takes in what a running process has written since.
  void refresh();

  const format::RingHeader& header() const { return header_; }
  const Definitions& definitions() const { return definitions_; }
  const std::string& stem() const { return stem_; }
  bool hasRing() const { return hasRing_; }
  bool isRunning() const { return isRunning_; }

  // Complete once every event has been read.
  const std::vector<std::string>& damage() const { return damage_; }

 private:
  struct RingChunk {
    uint64_t sequence;
    uint64_t offset;
    uint64_t bytes;
    std::string records;
  };

  void readRing(const std::string& path);
  std::string readFromRing(uint64_t offset, uint64_t bytes) const;
  bool nextStretch();
  bool nextHistoryChunk();
  void queueSummary();
  bool wasBounded() const;
  void reportDamage(std::string_view suffix, const std::string& what);

  std::string stem_;
  format::RingHeader header_{};
  bool hasRing_ = false;
  bool isRunning_ = false;
  Definitions definitions_;
  std::vector<std::string> damage_;

  std::deque<RingChunk> ring_;
  std::string summary_;
  uint64_t summaryOffset_ = 0;
  uint64_t historyOffset_ = sizeof(format::FileHeader);
  bool isHistoryRead_ = false;
  bool hasSkippedEvents_ = false;  // then only the summary knows the live blocks
  uint64_t lastWholeChunk_ = 0;
  uint64_t lastHistoryChunk_ = 0;
  uint64_t newestTime_ = 0;
  uint64_t seenUntil_ = 0;  // a refresh reads the last chunks again

  std::string stretch_;
  std::string_view unread_;
  Event::Source source_ = Event::Source::Stream;
  uint64_t time_ = 0;
};

// Where the process's ring is now: in local storage while that copy lasts, else in the dump.
std::string ringPathOf(const std::string& stem);

// Whether the process that writes this ring is alive.
bool isRingInUse(const std::string& path);

}  // namespace cuwhy
