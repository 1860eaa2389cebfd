// What must outlive the events that leave the ring: the live blocks, the first and last failure of
// each call site, each thread's last call, and an outline of memory over the whole run.
//
// The summary is a row of ordinary records at the end of the ring file, changed in place. A slot
// is vacant until its record is whole, so the row is readable whenever the process dies.
#pragma once

#include <array>
#include <map>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "format/backward_runs.h"
#include "format/files.h"
#include "format/live_blocks.h"
#include "record/ring_file.h"

namespace cuwhy {

class Summary {
 public:
  explicit Summary(RingFile& file) : file_(file), start_(file.size()) {}

  // Takes in a chunk that is about to be overwritten.
  void fold(std::string_view records);

 private:
  using Slot = size_t;  // an offset in the file; 0 for none
  using Blocks = format::LiveBlocks<Slot>;
  static constexpr Slot kUnsaved = 1;  // for a block of the chunk that is being folded

  struct Site {
    Slot first = 0;
    Slot last = 0;
  };
  struct Point {
    format::Outline outline;
    Slot slot = 0;
  };
  // Whenever it is full, neighbours merge and each point stands for twice as many chunks.
  struct DeviceOutline {
    std::vector<Point> points;
    uint64_t chunksPerPoint = 1;
    uint64_t chunks = 0;
  };

  void saveBlocks();
  void saveOutlines();
  Slot store(std::string_view record);
  Slot allocate(uint16_t size);
  void vacate(Slot slot);
  void keepFailure(const format::RecordView& record);
  void keepLastCall(uint32_t thread, std::string_view record);
  void sample(int device);
  void extendOutline(DeviceOutline& outline, const format::Outline& chunk);
  void merge(Point& point, const format::Outline& later);
  format::RingHeader& header() { return *reinterpret_cast<format::RingHeader*>(file_.data()); }

  RingFile& file_;
  const size_t start_;
  uint64_t time_ = 0;
  std::unordered_map<uint16_t, std::vector<Slot>> vacantBySize_;

  Blocks blocks_;
  std::vector<Blocks::Entry*> unsaved_;
  format::BackwardRuns backwardRuns_;
  std::map<std::tuple<uint32_t, int32_t, format::Origin>, Site> failures_;
  size_t failureBytes_ = 0;
  std::vector<std::pair<uint32_t, Slot>> lastCalls_;  // by thread, the oldest first

  std::array<format::Outline, format::kMaxDevices> chunkOutlines_;
  std::map<int, DeviceOutline> outlines_;
};

}  // namespace cuwhy
