#include "replay/loops.h"

#include <algorithm>

#include "common/size.h"
#include "frameworks/activity.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

// At any length.
bool isShapeOfCache(const TensorShape& shape, const KvCache& cache) {
  return std::ranges::equal(shape.sizes, cache.shape.sizes, [&](int64_t size, int64_t cached) {
    return size == cached || cached == cache.tokens;
  });
}

}  // namespace

// The other processes and the pool's idle memory are taken to stay as they were at the job's peak.
void addLeakLimit(const Definitions& definitions, Facts& facts) {
  const Leak& leak = *facts.leak;
  const Bytes total = totalBytesOf(definitions, leak.device);
  if (!total || !facts.memory) return;
  const Memory& memory = *facts.memory;
  uint64_t limit = minusOrZero(*total, memory.otherProcesses.value_or(0));
  if (const auto cap = definitions.caps.find(leak.device);
      cap != definitions.caps.end() && !cap->second.onlyWarns) {
    limit = std::min(limit, cap->second.bytes);
  }
  const uint64_t beside =
      minusOrZero(facts.processes[leak.process].peak.value_or(0), leak.peakBytes);
  facts.leakLimit =
      minusOrZero(limit, memory.context.value_or(0) + memory.siblingProcesses.value_or(0) + beside);
}

RefusalTrackers::RefusalTrackers(Replay& replay, const Moment& moment, bool isSimulated)
    : process_(replay.stateOf(moment.process)),
      loops_(process_, moment.device),
      joins_(process_, moment.device),
      caches_(process_, moment.device),
      readSizes_(process_) {
  replay.subscribe(moment.process, loops_);
  replay.subscribe(moment.process, joins_);
  replay.subscribe(moment.process, caches_);
  if (isSimulated) replay.subscribe(moment.process, readSizes_);
}

void RefusalTrackers::addFindings(const SnapshotRequest& request, Symbols& symbols, Facts& facts) {
  const std::optional<TensorShape>& shape = facts.failure->tensor;
  std::optional<Leak> joined;
  if (const auto& origin = request.failed) {
    const CodeRole& role = process_.roles.of(origin->pythonStack);
    facts.failure->buildsModel =
        role.makesParameters || (role.isInOptimizer && process_.steps.step().value_or(1) == 1);
    // Not every pool tells a function's temporaries, but they have a name and no shape.
    const Bytes bytes = facts.failure->requested;
    const bool isScratch = facts.failure->poolFigure("temporaries") == bytes ||
                           (!shape && !facts.failure->label.empty());
    if (isScratch) {
      loops_.addRefusedTemporaries(*origin, bytes.value_or(0), facts.failure->label);
    } else {
      loops_.addRefusal(*origin, bytes.value_or(0), shape);
    }
    joined = joins_.leakAtRefusal(*origin, shape, symbols);
    facts.kvCache = caches_.cacheAtRefusal(*origin, shape, symbols);
    facts.readSize = readSizes_.sizeAtRefusal(*origin, shape, symbols);
  }
  std::optional<Leak>& leak = facts.leak = loops_.leak(symbols);
  // Low points tell more of a leak over training steps, and of one that is larger than the join.
  if (joined && (!leak || (leak->loop != Loop::Step && leak->bytes <= 2 * joined->bytes)))
    leak = std::move(joined);
  // A cache is replaced by a longer one too, but is meant to be.
  if (leak && facts.kvCache && leak->lines.front().shape &&
      isShapeOfCache(*leak->lines.front().shape, *facts.kvCache) &&
      leak->bytes <= 2 * facts.kvCache->bytes)
    leak.reset();
  if (leak) leak->process = request.moment.process;
  facts.grownInput = loops_.grownInput(symbols);
  // A graph's operators have no line of their own.
  if (facts.grownInput && request.failed && request.failed->pool() != 0 &&
      (request.failed->pythonStack == 0 || facts.grownInput->stack.empty()))
    facts.grownInput->stack = facts.failure->stack;
  facts.forwardCalls = loops_.forwardCalls(symbols);
  facts.losses.bytesGainedUnseen = loops_.bytesGainedUnseen();
}

void settleFirstPhase(Facts& facts) {
  const auto& position = facts.position;
  if (!facts.failure || !position || position->phase != Phase::Evaluation || position->step ||
      position->isPastCounting || facts.kvCache || facts.leak ||
      std::ranges::any_of(facts.failure->stack, isNamedLikeEvaluation, &Frame::function))
    return;
  const auto isTraining = [](const Model& model) {
    return model.trainedBytes != 0 && !model.isInEvalMode;
  };
  if (std::ranges::any_of(facts.models, isTraining)) facts.position = {1, Phase::Forward};
}

void addFastestLeak(const LoopTrackers& trackers, Symbols& symbols, Facts& facts) {
  for (const auto& [key, tracker] : trackers) {
    const ProcessFacts& process = facts.processes[key.first];
    if (process.peak.value_or(0) == 0 || process.peakDevice != key.second) continue;
    auto leak = tracker.leak(symbols);
    if (!leak || (facts.leak && facts.leak->bytesEachTime >= leak->bytesEachTime)) continue;
    leak->process = key.first;
    facts.leak = std::move(leak);
  }
}

}  // namespace cuwhy
