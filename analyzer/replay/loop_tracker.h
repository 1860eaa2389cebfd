// Follows each allocating line of one process round the job's loops.
//
// A line's low point is what it still holds when it runs again. In a healthy job that is nothing,
// or one tensor; in a leak it rises. The lines of one deep forward pass must not look like that, so
// "again" needs a sign that a loop has turned (see Loop).
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "dump/symbols.h"
#include "facts/loop_facts.h"
#include "replay/low_points.h"
#include "replay/replay.h"

namespace cuwhy {

class LoopTracker : public ReplayObserver {
 public:
  // The process's definitions must be complete. Only blocks on `device` count.
  LoopTracker(const ProcessState& process, int device) : process_(process), device_(device) {}

  // The request that ended the job counts as its line's latest.
  void addRefusal(const format::Origin& origin, uint64_t bytes, std::optional<TensorShape> shape);
  // In place of that, for a compiled function's temporaries, which are no line's tensor.
  void addRefusedTemporaries(const format::Origin& origin, uint64_t bytes,
                             const std::string& label);

  // After a refusal, one that is still held; else one that went on as long as its loop did.
  std::optional<Leak> leak(Symbols& symbols) const;
  std::optional<GrownInput> grownInput(Symbols& symbols) const;
  std::optional<ForwardCalls> forwardCalls(Symbols& symbols) const;
  // Of lines that have no trend, and kept several blocks from among the dropped events.
  uint64_t bytesGainedUnseen() const;

 private:
  struct Site;

  // A line that calls a model.
  struct Caller {
    uint32_t stack = 0;
    uint64_t module = 0;
    uint64_t calls = 0;
    uint64_t graphCalls = 0;  // since the last backward pass
    uint64_t lastGraphCall = 0;
    uint64_t passesWithGraphs = 0;
    const Site* firstSite = nullptr;
    bool hasTrained = false;  // a backward pass has come after one or two calls
  };

  struct Request {
    uint64_t bytes = 0;
    uint32_t shape = 0;
  };

  // The tensors of a line in one time round.
  struct Round {
    static constexpr size_t kMostRequests = 256;
    std::vector<Request> requests;
    uint64_t bytes = 0;
  };

  // One line of a model, whoever calls the model.
  struct Line {
    Request latest;    // the largest this time round
    Request greatest;  // of the earlier times
    uint64_t least = UINT64_MAX;
    Round round;
    Round greatestRound;  // of the earlier ones
    const Site* site = nullptr;

    void add(const Request& request);
    void endRound();
  };

  struct Held {
    uint64_t bytes = 0;
    uint64_t count = 0;
  };

  struct Site {
    format::Origin origin;
    uint64_t firstTime = 0;
    Caller* caller = nullptr;
    Line* line = nullptr;
    bool runsOnceAStep = false;  // it loops over parameters, or is in a backward pass
    bool buildsGraph = false;
    // For its latest tensor. Under no_grad, autocast builds a graph for a weight that it casts.
    bool hasGradients = true;
    bool isInCustomFunction = false;
    bool isDifferentiated = false;
    bool hasPlainArrays = false;
    uint32_t shape = 0;  // of its latest tensor
    Request largest;
    std::set<size_t> operations;  // that it has run this time round
    uint64_t liveBytes = 0;
    uint64_t liveCount = 0;
    uint64_t frees = 0;

    // As of its last allocation.
    bool hasRun = false;
    uint64_t time = 0, forwardPass = 0;
    uint64_t pass = 0, call = 0, churn = 0, launches = 0, gemms = 0, freesThen = 0,
             optimizerRuns = 0;

    Loop loop = Loop::Launch;
    uint64_t firstPass = 0, firstChurn = 0;  // as of the first of its low points
    LowPoints lows;

    bool hasTrend = false;                // over the whole of the last gap
    uint64_t gapBytes = 0, gapCount = 0;  // that began there, and outlived it
  };

  // What made a block, as far as its label and shape tell.
  struct Operation {
    size_t id = 0;
    bool hasLabel = false;
    bool hasShape = false;
    Bytes bytes;  // that its shape needs
  };

  struct OriginHash {
    size_t operator()(const format::Origin& origin) const {
      return origin.nativeStack + origin.pythonStack * size_t{31} +
             origin.forwardStack * size_t{1021} + origin.node;
    }
  };

  void onCall(const ProcessState& now, const CallEvent& call) override;
  void onBlockBegin(const ProcessState& now, const LiveBlock& live) override;
  void onBlockEnd(const ProcessState& now, const LiveBlock& live, BlockFate fate) override;
  void onGap(const ProcessState& now, const Gap& gap) override;
  void onTrend(const ProcessState& now, const Trend& trend) override;
  void onGapEnd(const ProcessState& now) override;

  bool isTracked(const format::BlockBegin& block);
  bool isBatch(const format::BlockBegin& block);
  Site& siteOf(const format::Origin& origin, bool isForBatches = false);
  Site& siteOfRefusal(const format::Origin& origin);
  void describe(Site& site);
  Request requestOf(const format::BlockBegin& block);
  bool beginsRepeat(Site& site, const format::BlockBegin& block);
  void addBlockFromGap(Site& site, const format::BlockBegin& block);
  void applyTrends();
  void addLowPoints(Site& site, const Trend& trend);
  uint64_t passAt(uint64_t backwardRuns) const;
  double passesInTruth(uint64_t passes) const;
  void allocate(Site& site, const format::Origin& origin, Request size);
  void noteCaller(const Site& site, const format::Origin& origin, const Request& size);
  std::optional<Loop> signOfLoop(const Site& site, const format::Origin& origin,
                                 bool isSameRound) const;
  void noteHandle(const CallEvent& call);
  void noteTemporaries(const format::BlockBegin& block);
  const Operation& operationOf(uint32_t shape);
  std::set<int64_t> widthsOfWeights(int64_t batch) const;
  std::set<std::vector<int64_t>> sizesOfWeights(uint64_t madeBefore) const;
  Request earlierRequest(const Line& line, const std::optional<TensorShape>& now) const;
  double growthOfTemporaries(const Line& input) const;
  bool isMadeOfRandomNumbers(const Site& site) const;
  void endGraphs();
  bool trains(const Caller& caller) const;
  Stack partWithoutTraining(const Stack& stack, Symbols& symbols) const;
  bool isStillLooping(const Site& site) const;
  bool mayBeCache(const Site& site) const;
  bool isLastLineNew() const;
  bool isAppendedTo(const Site& site) const;

  const ProcessState& process_;
  const Definitions& definitions_ = process_.definitions;
  const int device_;
  const StepTracker* steps_ = &process_.steps;
  StepTracker stepsWithRefusal_;
  Phase phase_ = Phase::Load;    // at the last allocation on this device
  PerBlock<Site*> siteOfBlock_;  // null if it is not tracked
  std::map<format::Origin, Site> sites_;
  std::array<std::pair<format::Origin, Site*>, 1024> recentSites_{};  // by hash
  std::map<std::pair<uint64_t, uint32_t>, Caller> callers_;
  std::unordered_map<uint64_t, Line> lines_;
  std::unordered_map<uint32_t, bool> isPoolStack_;
  std::unordered_map<uint32_t, bool> isBatch_;  // by shape
  std::set<uint32_t> operatorsRun_;             // by shape, in this run of a graph
  std::unordered_map<format::Origin, std::pair<uint64_t, uint64_t>, OriginHash> lastOperands_;
  std::unordered_map<uint32_t, Operation> operations_;                     // by shape
  std::map<std::pair<uint32_t, format::Origin>, uint64_t> churnAtHandle_;  // by thread and line
  std::map<uint32_t, std::map<uint64_t, uint64_t>> temporaries_;  // by shape: each new high by time

  uint64_t passes_ = 0;
  uint64_t forwardPasses_ = 0;  // each tensor begins one, unless it is known to continue one
  uint64_t churn_ = 0;          // frees, repeated GEMMs or functions, and calls of a model
  uint64_t launches_ = 0;
  uint64_t gemms_ = 0;
  uint64_t liveBytes_ = 0;
  uint64_t peakBytes_ = 0;
  bool isAfterGap_ = false;  // one that has no trends
  format::BackwardRuns runs_;

  // The last gap with trends. Its passes are counted from its backward runs.
  struct Dropped {
    uint64_t time = 0, passes = 0, churn = 0;  // at its start
    Gap before;
    Gap gap;
    uint64_t runsInAPass = 0;
    bool isGuess = false;  // no pass was seen before it
  } dropped_;
  uint64_t gapTime_ = 0;
  // Until the gap's summary has been read.
  std::vector<Trend> trends_;
  std::map<std::pair<format::Origin, format::BlockKind>, Held> heldByTrend_;
  uint64_t optimizerRuns_ = 0;
  const Site* lastSite_ = nullptr;
  bool isLastSiteNew_ = false;  // it had never run before
  const Site* refused_ = nullptr;
  uint64_t refusedBytes_ = 0;
  std::optional<TensorShape> refusedShape_;
  std::string refusedFunction_;
  uint64_t refusedTemporaries_ = 0;
};

}  // namespace cuwhy
