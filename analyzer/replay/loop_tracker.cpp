// Takes in events. loop_gaps.cpp handles the dropped ones. loop_findings.cpp and loop_growth.cpp
// give the results.
#include "replay/loop_tracker.h"

#include <algorithm>
#include <array>
#include <limits>

#include "common/size.h"
#include "dump/ownership.h"
#include "dump/recorded_call.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

using format::BlockKind;

constexpr auto kNodeOfBatches = std::numeric_limits<decltype(format::Origin::node)>::max();

uint64_t mix(uint64_t hash, uint64_t value) { return (hash ^ value) * 0x9e3779b97f4a7c15 + 1; }

// Of the frames inside the outermost module's call; 0 if there is none.
uint64_t hashInsideModel(const std::vector<const PythonFrame*>& stack) {
  uint64_t hash = 0;
  uint64_t insideModel = 0;
  for (const PythonFrame* frame : stack) {
    hash = mix(
        mix(mix(hash, std::hash<std::string>{}(frame->file)), static_cast<uint64_t>(frame->line)),
        frame->module);
    if (frame->module != 0) insideModel = hash;
  }
  return insideModel;
}

}  // namespace

void LoopTracker::Line::add(const Request& request) {
  if (request.bytes > latest.bytes) latest = request;
  if (request.shape == 0 || round.requests.size() == Round::kMostRequests) return;
  round.requests.push_back(request);
  round.bytes += request.bytes;
}

void LoopTracker::Line::endRound() {
  if (latest.bytes != 0) least = std::min(least, latest.bytes);
  if (latest.bytes > greatest.bytes) greatest = latest;
  latest = {};
  if (round.bytes > greatestRound.bytes) std::swap(round, greatestRound);
  round.requests.clear();
  round.bytes = 0;
}

void LoopTracker::onBlockBegin(const ProcessState& now, const LiveBlock& live) {
  const format::BlockBegin& block = live.block;
  if (!now.isInGap && block.kind == BlockKind::Tensor) runs_.add(block.origin);
  if (block.origin.pool() != 0 && block.kind == BlockKind::Tensor) noteTemporaries(block);
  Site* site = siteOfBlock_[live] =
      isTracked(block) ? &siteOf(block.origin, !now.isInGap && isBatch(block)) : nullptr;
  if (site == nullptr) return;
  if (!site->hasRun) {
    site->hasPlainArrays =
        block.kind != BlockKind::Tensor || ownerOfTensor(definitions_, block.origin).hasNoModels;
  }
  if (now.isInGap) {
    addBlockFromGap(*site, block);
  } else {
    if (beginsRepeat(*site, block)) ++churn_;
    allocate(*site, block.origin, requestOf(block));
  }
  site->liveBytes += block.bytes;
  site->liveCount += countOf(block);
  liveBytes_ += block.bytes;
  peakBytes_ = std::max(peakBytes_, liveBytes_);
}

// An arena may give a tensor a block of up to twice its size.
LoopTracker::Request LoopTracker::requestOf(const format::BlockBegin& block) {
  const Bytes own = block.origin.pool() != 0 ? operationOf(block.shape).bytes : std::nullopt;
  return {std::min(block.bytes, own.value_or(block.bytes)), block.shape};
}

// Whether a compiled function or a graph is being run again, which may free nothing.
bool LoopTracker::beginsRepeat(Site& site, const format::BlockBegin& block) {
  // The results of one call are recorded a nanosecond apart.
  const uint64_t before = std::exchange(site.time, block.header.time);
  if (block.origin.repeats()) return block.header.time != before + 1;
  // A graph's operators have no line, but each has its own name, which is part of its shape's id.
  if (block.origin.pool() == 0 || block.origin.pythonStack != 0 ||
      operatorsRun_.insert(block.shape).second || !operationOf(block.shape).hasLabel)
    return false;
  operatorsRun_ = {block.shape};
  return true;
}

void LoopTracker::onBlockEnd(const ProcessState& /*now*/, const LiveBlock& live, BlockFate fate) {
  // A compiled function has run, as a model is called.
  if (live.block.origin.isScratch()) ++churn_;
  Site* site = siteOfBlock_[live];
  if (site == nullptr) return;
  site->liveBytes -= live.block.bytes;
  site->liveCount -= countOf(live.block);
  liveBytes_ -= live.block.bytes;
  if (fate == BlockFate::Dropped) return;
  ++site->frees;
  ++churn_;
}

void LoopTracker::addRefusal(const format::Origin& origin, uint64_t bytes,
                             std::optional<TensorShape> shape) {
  applyTrends();
  stepsWithRefusal_ = process_.steps;
  stepsWithRefusal_.add(origin, process_.roles.phaseOf(origin), process_.time);
  steps_ = &stepsWithRefusal_;
  Site& site = siteOfRefusal(origin);
  allocate(site, origin, {bytes, shape ? site.shape : 0});
  refused_ = &site;
  refusedBytes_ = bytes;
  refusedShape_ = std::move(shape);
}

void LoopTracker::addRefusedTemporaries(const format::Origin& origin, uint64_t bytes,
                                        const std::string& label) {
  addRefusal(origin, 0, std::nullopt);
  refusedFunction_ = label;
  refusedTemporaries_ = bytes;
}

void LoopTracker::noteTemporaries(const format::BlockBegin& block) {
  const Operation& operation = operationOf(block.shape);
  if (!operation.hasLabel || operation.hasShape || block.device != device_) return;
  auto& highs = temporaries_[block.shape];
  if (highs.empty() || block.bytes > highs.rbegin()->second) highs[block.header.time] = block.bytes;
}

// What the job asks for: a framework's tensors and not its segments, a pool's blocks and not its
// reserve.
bool LoopTracker::isTracked(const format::BlockBegin& block) {
  if (std::max<int>(block.device, 0) != device_) return false;
  if (block.kind == BlockKind::Tensor) return !block.origin.isScratch();
  if (block.origin.pool() != 0) return false;
  if (block.kind == BlockKind::PoolReserve ||
      (!occupiesDevice(block.kind) && block.kind != BlockKind::PoolBlock)) {
    return false;
  }
  const auto [found, isNew] = isPoolStack_.try_emplace(block.origin.nativeStack);
  if (isNew) found->second = isFromTensorPool(definitions_, block.origin);
  return !found->second;
}

bool LoopTracker::isBatch(const format::BlockBegin& block) {
  if (block.origin.pool() == 0) return false;
  const auto [found, isNew] = isBatch_.try_emplace(block.shape);
  if (isNew && operationOf(block.shape).hasShape) {
    const auto readLabel = ownerOfTensor(definitions_, block.origin).readLabel;
    found->second = readLabel != nullptr && readLabel(definitions_.labelOf(block.shape)).isBatch;
  }
  return found->second;
}

// The batches of training and of evaluation count as one line, apart from what their graphs make.
LoopTracker::Site& LoopTracker::siteOf(const format::Origin& origin, bool isForBatches) {
  const bool isInPython = origin.pythonStack != 0 || origin.node != 0;
  const format::Origin key{isInPython ? 0 : origin.nativeStack, origin.pythonStack,
                           origin.forwardStack, isForBatches ? kNodeOfBatches : origin.node};
  auto& [recentKey, site] = recentSites_[OriginHash{}(key) % recentSites_.size()];
  if (site != nullptr && recentKey == key) return *site;
  const auto [found, isNew] = sites_.try_emplace(key);
  recentKey = key;
  site = &found->second;
  if (isNew) {
    site->origin = origin;
    site->firstTime = process_.time;
    describe(*site);
    if (isForBatches) site->line = &lines_[0];
  }
  return *site;
}

// A library of arrays that is refused may try again, from another line of the same function.
LoopTracker::Site& LoopTracker::siteOfRefusal(const format::Origin& origin) {
  Site& own = siteOf(origin);
  if (own.hasRun || origin.pythonStack == 0) return own;
  const auto isSameCall = [](const PythonFrame* one, const PythonFrame* other) {
    return one->file == other->file && one->function == other->function &&
           (one->line == other->line || isFrameworksPlumbing(one->file));
  };
  const auto stack = definitions_.pythonStack(origin.pythonStack);
  for (auto& [key, site] : sites_) {
    if (site.hasPlainArrays &&
        std::ranges::equal(stack, definitions_.pythonStack(key.pythonStack), isSameCall))
      return site;
  }
  return own;
}

void LoopTracker::describe(Site& site) {
  const format::Origin& origin = site.origin;
  const CodeRole& role = process_.roles.of(origin.pythonStack);
  const Phase phase = process_.roles.phaseOf(origin);
  site.isInCustomFunction = role.isInCustomFunction;
  site.isDifferentiated = role.isDifferentiated;
  site.runsOnceAStep = role.makesParameters || role.loadsCheckpoint || phase == Phase::Optimizer ||
                       phase == Phase::Backward;

  if (const auto [call, outer] = definitions_.modelCall(origin.pythonStack);
      call != nullptr && !site.runsOnceAStep) {
    site.caller =
        &callers_.try_emplace({call->module, outer}, Caller{outer, call->module}).first->second;
  }
  site.line =
      &lines_[site.caller != nullptr ? hashInsideModel(definitions_.pythonStack(origin.pythonStack))
                                     : mix(0, sites_.size())];
}

void LoopTracker::onCall(const ProcessState& now, const CallEvent& call) {
  if (call.status != 0 || now.isInGap) return;
  launches_ = call.note;
  const CallDefinition* definition = call.depth == 0 ? call.definitionIn(definitions_) : nullptr;
  if (definition == nullptr || definition->api == format::Api::Driver) return;
  if (definition->name == "cublasCreate") return noteHandle(call);

  // A network's layers each have weights of their own. A loop uses the same ones again.
  std::array<uint64_t, 2> operands{};
  const auto& parameters = definition->parameters;
  for (size_t i = 0; i < parameters.size() && operands[1] == 0; ++i) {
    const std::string& name = parameters[i].name;
    if (name.size() == 1 && (name[0] == 'A' || name[0] == 'B')) {
      operands[static_cast<size_t>(name[0] - 'A')] = call.word(i);
    }
  }
  if (operands[0] == 0) return;
  ++gemms_;
  auto& last = lastOperands_[call.origin];
  if (last.first == operands[0] || last.second == operands[1]) ++churn_;
  last = {operands[0], operands[1]};
}

// An engine makes a handle for each model that it opens. A loop that does so may free nothing.
void LoopTracker::noteHandle(const CallEvent& call) {
  if (call.origin.pythonStack == 0 || call.device != device_) return;
  const auto [last, isNew] = churnAtHandle_.try_emplace({call.header.thread, call.origin}, churn_);
  if (!isNew && last->second == churn_) ++churn_;
  last->second = churn_;
}

void LoopTracker::allocate(Site& site, const format::Origin& origin, Request size) {
  const Phase before = std::exchange(phase_, steps_->phase());
  if (before == Phase::Optimizer && phase_ != Phase::Optimizer) ++optimizerRuns_;
  if (before != Phase::Backward && phase_ == Phase::Backward) {
    ++passes_;
    endGraphs();
  }
  noteCaller(site, origin, size);
  site.buildsGraph = site.buildsGraph || origin.buildsGraph();
  site.hasGradients =
      !origin.isWithoutGrad() || (site.isInCustomFunction && phase_ != Phase::Evaluation);

  // Within one pass, a line that runs again is another layer, or another step of a recurrence.
  if (!origin.continuesPass() && !site.isDifferentiated) ++forwardPasses_;
  // The operations of one line may all have the same stack. It runs again when one of them does.
  const bool hasOperations = site.origin.pool() != 0;
  const size_t operation = hasOperations ? operationOf(size.shape).id : 0;
  const auto sign =
      signOfLoop(site, origin, hasOperations && site.operations.insert(operation).second);
  if (sign && site.operations.size() > 1) site.operations = {operation};
  if (sign || !site.hasRun) {
    if (site.lows.add(site.liveBytes, site.liveCount, process_.time)) {
      site.firstPass = passes_;
      site.firstChurn = churn_;
      site.loop = Loop::Launch;
    } else {
      site.loop = std::min(site.loop, *sign);
    }
  }

  // A line that replaces its own block runs again too, although it cannot leak that way.
  const bool replacesItself = site.caller == nullptr && !site.runsOnceAStep && !site.buildsGraph &&
                              site.forwardPass != forwardPasses_ && site.frees != site.freesThen &&
                              site.liveCount <= 1;
  // Before any backward pass, a second call of a model may belong to the same step as the first.
  const bool mayBeSameStep = passes_ == 0 && site.buildsGraph && site.line->site != nullptr &&
                             site.line->site->liveCount != 0;
  Line& line = *site.line;
  // Each operation on a line has a stack of its own.
  const bool isSameCall = site.caller != nullptr && line.site != nullptr && line.site != &site &&
                          line.site->caller == site.caller &&
                          line.site->call == site.caller->calls && line.site->pass == passes_;
  if (((sign && sign != Loop::Launch) || replacesItself || line.site != &site) && !mayBeSameStep &&
      !isSameCall)
    line.endRound();
  line.add(size);
  line.site = &site;

  // One call may have several results.
  isLastSiteNew_ =
      !std::exchange(site.hasRun, true) || (isLastSiteNew_ && lastSite_ == &site && !sign);
  site.pass = passes_;
  site.forwardPass = forwardPasses_;
  site.optimizerRuns = optimizerRuns_;
  site.call = site.caller != nullptr ? site.caller->calls : 0;
  site.churn = churn_;
  site.launches = launches_;
  site.gemms = gemms_;
  site.freesThen = site.frees;
  if (size.shape != 0) site.shape = size.shape;
  if (size.bytes >= site.largest.bytes) site.largest = size;
  lastSite_ = &site;
}

// Without a label, a scalar operand can still be told from the result.
const LoopTracker::Operation& LoopTracker::operationOf(uint32_t shapeId) {
  const auto [found, isNew] = operations_.try_emplace(shapeId);
  if (isNew) {
    const std::string label = definitions_.labelOf(shapeId);
    const auto shape = definitions_.shape(shapeId);
    const bool isScalar = label.empty() && shape && shape->sizes.empty();
    found->second = {isScalar ? 0 : std::hash<std::string>{}(label), !label.empty(),
                     shape.has_value()};
    constexpr uint64_t kUnitOfArenas = 256;
    if (const Bytes dense = shape ? shape->bytes() : std::nullopt)
      found->second.bytes = roundUp(*dense, kUnitOfArenas);
  }
  return found->second;
}

void LoopTracker::endGraphs() {
  for (auto& [key, caller] : callers_) {
    caller.hasTrained = caller.hasTrained || caller.graphCalls == 1 || caller.graphCalls == 2;
    if (std::exchange(caller.graphCalls, 0) != 0) ++caller.passesWithGraphs;
  }
}

// A model is called anew when its code is entered from outside, or its first line comes again.
void LoopTracker::noteCaller(const Site& site, const format::Origin& origin, const Request& size) {
  Caller* caller = site.caller;
  if (caller == nullptr || size.shape == 0) return;
  const bool isEntered = lastSite_ == nullptr || lastSite_->caller != caller;
  if (isEntered || (caller->firstSite == &site && (lastSite_ != &site || gemms_ != site.gemms))) {
    ++caller->calls;
    ++churn_;
    caller->firstSite = &site;
  }
  if (origin.buildsGraph() &&
      std::exchange(caller->lastGraphCall, caller->calls) != caller->calls) {
    ++caller->graphCalls;
  }
}

std::optional<Loop> LoopTracker::signOfLoop(const Site& site, const format::Origin& origin,
                                            bool isSameRound) const {
  if (!site.hasRun || site.forwardPass == forwardPasses_) return std::nullopt;
  if (site.pass != passes_) return Loop::Step;
  // Where backward passes cannot be seen, an optimizer's work shows that a model has been trained.
  if (site.runsOnceAStep)
    return passes_ == 0 && site.optimizerRuns != optimizerRuns_ ? std::optional(Loop::Round)
                                                                : std::nullopt;
  if (site.caller != nullptr)
    return site.call != site.caller->calls ? std::optional(Loop::Call) : std::nullopt;
  // A graph holds its tensors for the backward pass to come.
  if (origin.buildsGraph() || isSameRound) return std::nullopt;
  if (churn_ - site.churn > site.frees - site.freesThen) return Loop::Round;
  // A loop that only fills tensors may be making a model's weights.
  const bool isTensor = site.shape != 0 && !site.hasPlainArrays;
  return !isTensor && launches_ != site.launches && gemms_ == site.gemms
             ? std::optional(Loop::Launch)
             : std::nullopt;
}

}  // namespace cuwhy
