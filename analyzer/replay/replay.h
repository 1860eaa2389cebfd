// Plays a dump's events to observers, in the order of time. It decodes the records, and keeps each
// process's live blocks and training step, so that no observer has to.
//
//   Replay replay(dump);
//   replay.subscribe(observer);
//   replay.run();
#pragma once

#include <deque>
#include <functional>
#include <queue>

#include "common/format/live_blocks.h"
#include "dump/process_reader.h"
#include "facts/facts.h"
#include "replay/keepers.h"
#include "replay/step_tracker.h"

namespace cuwhy {

// A block's note is a small number that no other live block of its process has.
using Blocks = format::LiveBlocks<uint32_t>;
using LiveBlock = Blocks::Entry;

// What an observer keeps for each live block of one process.
template <class T>
class PerBlock {
 public:
  T& operator[](const LiveBlock& live) {
    if (live.note >= values_.size()) values_.resize(2 * size_t{live.note} + 1);
    return values_[live.note];
  }

 private:
  std::vector<T> values_;
};

// One process, as of the event that is being played.
struct ProcessState {
  ProcessState(size_t number, const ProcessReader& process) : index(number), reader(process) {}

  const size_t index;
  const ProcessReader& reader;
  const Definitions& definitions = reader.definitions();
  format::RecordHeader event;
  uint64_t time = 0;     // never falls, although the blocks that outlived a gap are older
  bool isInGap = false;  // the event is part of what was kept of the dropped ones
  Blocks blocks;
  mutable CodeRoles roles{definitions};
  StepTracker steps{roles};
};

enum class BlockFate : uint8_t {
  Freed,
  Implied,  // its context ended, or a new block has its name
  Dropped,  // a gap begins. If it outlives the gap, it begins again there.
};

// What the interpreter called a tensor.
struct TensorName {
  uint64_t address = 0;  // within its block
  format::NameKind kind = format::NameKind::Parameter;
  std::string name;
  std::string owner;  // where there are several models or optimizers
  bool isFrozen = false;
};

// The shape that the interpreter gave a block, or a part of one.
struct ArrayShape {
  uint64_t address = 0;  // 0 for a part, whose block is known only by its size
  TensorShape shape;
  uint64_t bytes = 0;       // of the part
  uint64_t wholeBytes = 0;  // of all the parts of its block, which come one after another
  PythonFrame line;
  bool hasMemory = true;
  std::string builder;  // the function that would ask for its memory, if only its line is known

  bool isPart() const { return hasMemory && address == 0; }
};

struct ModuleName {
  uint64_t address = 0;
  std::string path;
  std::string className;
};

// How one line allocated during a gap.
struct Trend : format::Trend {
  std::vector<format::TrendPoint> points;  // never empty
};

class ReplayObserver {
 public:
  virtual ~ReplayObserver() = default;

  virtual void onCall(const ProcessState&, const CallEvent&) {}
  virtual void onBlockBegin(const ProcessState&, const LiveBlock&) {}
  virtual void onBlockEnd(const ProcessState&, const LiveBlock&, BlockFate) {}
  virtual void onCapRefusal(const ProcessState&, const format::CapRefusal&) {}
  virtual void onProcessBytes(const ProcessState&, const format::ProcessBytes&) {}
  virtual void onBackwardError(const ProcessState&, const format::Origin&) {}
  virtual void onDeviceRead(const ProcessState&, const format::Origin&) {}
  virtual void onMark(const ProcessState&, const std::string& /*label*/, bool /*isEnd*/) {}

  // Events were dropped. Until onGapEnd come the failures, outlines, trends and blocks that were
  // kept of them.
  virtual void onGap(const ProcessState&, const Gap&) {}
  virtual void onOutline(const ProcessState&, const format::Outline&) {}
  virtual void onTrend(const ProcessState&, const Trend&) {}
  virtual void onGapEnd(const ProcessState&) {}

  // The interpreter's answers. Modules come in the order of their definition, then their model.
  virtual void onTensorName(const ProcessState&, const TensorName&) {}
  virtual void onArrayShape(const ProcessState&, const ArrayShape&) {}
  virtual void onModuleName(const ProcessState&, const ModuleName&) {}
  virtual void onModel(const ProcessState&, const Model&) {}
  virtual void onFrameworkVersion(const ProcessState&, const std::string&) {}
  virtual void onKeeper(const ProcessState&, const KeptTensors&) {}
};

class Replay {
 public:
  explicit Replay(Dump dump);
  // One process, by the stem of its files.
  explicit Replay(const std::string& stem) : Replay(Dump{.processStems = {stem}}) {}

  // Only the processes of that launcher are played. Call it before the first event.
  void keepToLauncher(const LauncherRecord& launcher);

  // To every process, those that start later too.
  void subscribe(ReplayObserver& observer);
  void subscribe(size_t process, ReplayObserver& observer);
  // An observer for each process, which the caller owns.
  void subscribeEach(const std::function<ReplayObserver&(const ProcessState&)>& makeObserver);

  // Plays the events up to and including that time. A later call goes on from there.
  void run(uint64_t until = UINT64_MAX);
  // For a dump that grows: runs, and while `waitForMore` gives true, plays what has been added.
  void follow(const std::function<bool()>& waitForMore);
  // A faster run: one process after another, with no steps, and no block stays alive or ends.
  void scan();
  // Back to the start, with no observers. The definitions stay, so they are complete from the first
  // event on. With `only`, the other processes stay silent.
  void rewind(std::optional<size_t> only = std::nullopt);

  const Dump& dump() const { return dump_; }
  // By start time.
  const std::deque<ProcessReader>& processes() const { return processes_; }
  const ProcessState& stateOf(size_t process) const { return tracks_[process].state; }
  // The block that begins with the process's next event, if one does.
  std::optional<format::BlockBegin> upcomingBlock(size_t process) const;

 private:
  struct Track {
    Track(size_t index, ProcessReader& process) : state(index, process), source(&process) {}

    ProcessState state;
    ProcessReader* source;
    const Event* next = nullptr;
    std::vector<ReplayObserver*> observers;
    std::vector<uint32_t> unusedNotes;
    uint32_t notes = 0;
    const Framework* namedFramework = nullptr;  // whose models the interpreter is listing

    template <class... Parameters, class... Arguments>
    void tell(void (ReplayObserver::*method)(const ProcessState&, Parameters...),
              const Arguments&... arguments) const {
      for (ReplayObserver* observer : observers) (observer->*method)(state, arguments...);
    }
    void play(bool keepsBlocks);
    void playRare();
    void playName();
    void endBlock(const LiveBlock& live, BlockFate fate);
  };
  using Turn = std::pair<uint64_t, size_t>;  // a process, after the time of its next event

  void takeInNewEvents();
  void enqueue(Track& track);

  Dump dump_;
  std::deque<ProcessReader> processes_;
  std::deque<ProcessReader> rereaders_;  // after a rewind
  std::deque<Track> tracks_;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns_;
  std::vector<std::function<ReplayObserver&(const ProcessState&)>> subscriptions_;
  std::optional<LauncherRecord> onlyLauncher_;
  bool hasBegun_ = false;
};

}  // namespace cuwhy
