// What the loop tracker has found.
#include <algorithm>
#include <set>

#include "common/size.h"
#include "dump/frame_text.h"
#include "dump/ownership.h"
#include "frameworks/frameworks.h"
#include "replay/loop_tracker.h"

namespace cuwhy {
namespace {

// Lines that lead to one line of the user's are one.
void addLine(Leak& leak, LeakingLine line) {
  leak.bytes += line.bytes;
  leak.bytesEachTime += line.bytesEachTime;
  const Frame* lead = leadingFrame(line.stack);
  const auto same = std::ranges::find_if(leak.lines, [&](const LeakingLine& other) {
    const Frame* otherLead = leadingFrame(other.stack);
    return lead != nullptr && otherLead != nullptr && lead->isPython && *lead == *otherLead;
  });
  if (same == leak.lines.end()) {
    leak.lines.push_back(std::move(line));
    return;
  }
  if (line.bytes > same->bytes) std::swap(line, *same);
  same->bytes += line.bytes;
  same->bytesEachTime += line.bytesEachTime;
  // An operator's scalar operands say nothing of what has leaked.
  constexpr uint64_t kNegligibleFactor = 1000;
  if (line.bytes < same->bytes / kNegligibleFactor) return;
  same->count += line.count;
  same->hasOneShape = same->hasOneShape && line.hasOneShape && line.shape == same->shape;
}

}  // namespace

// A line that filled a cache and then stopped has not leaked.
bool LoopTracker::isStillLooping(const Site& site) const {
  const uint64_t times = std::max<uint64_t>(site.lows.timesSeen(), 1);
  if (site.loop == Loop::Step)
    return passes_ - site.pass <= 2 * (site.pass - site.firstPass) / times + 2;
  if (site.pass != passes_) return false;
  // Predictions that were gathered may be what the next line has no room for.
  if (refused_ != nullptr && site.caller != nullptr) return true;
  if (refused_ == nullptr && site.loop == Loop::Round && isLastSiteNew_) return false;
  // At the end everything is freed, which is no sign that the loop went on.
  const uint64_t since = refused_ != nullptr ? churn_ : lastSite_->churn;
  return since - site.churn <= 3 * (site.churn - site.firstChurn) / times + 3;
}

// A framework that is refused may try again from another line of its own.
bool LoopTracker::isLastLineNew() const {
  if (!isLastSiteNew_) return false;
  const auto callersOf = [&](const Site& site) {
    std::vector<std::pair<std::string_view, int>> lines;
    for (const PythonFrame* frame : definitions_.pythonStack(site.origin.pythonStack)) {
      if (!lines.empty() || !isFrameworksPlumbing(frame->file))
        lines.emplace_back(frame->file, frame->line);
    }
    return lines;
  };
  const auto last = callersOf(*lastSite_);
  return last.empty() || std::ranges::none_of(sites_, [&](const auto& entry) {
           const Site& site = entry.second;
           return site.lows.timesSeen() != 0 && callersOf(site) == last;
         });
}

// Where inputs grow, short-lived tensors grow too. Where results are joined up, they stay as they
// were, and one of them is what is added.
bool LoopTracker::isAppendedTo(const Site& site) const {
  const uint64_t each = site.lows.riseEachTime();
  bool hasSource = false;
  for (const auto& [origin, other] : sites_) {
    const Line& line = *other.line;
    if (&other == &site || line.greatest.bytes == 0 || other.churn < site.firstChurn) continue;
    const bool hasGrown =
        line.greatest.bytes > line.least / 2 * 3 && line.greatest.bytes > site.lows.latest() / 50;
    if (other.lows.latest() == 0 && hasGrown && line.latest.bytes >= line.greatest.bytes) {
      return false;
    }
    hasSource =
        hasSource || (line.greatest.bytes > each / 2 && line.greatest.bytes <= each + each / 4);
  }
  return hasSource;
}

// A KV cache is regrown too: inside the model, or for several layers, or with heads.
bool LoopTracker::mayBeCache(const Site& site) const {
  const auto shape = definitions_.shape(site.shape);
  return site.loop != Loop::Step && shape && shape->sizes.size() >= 3 &&
         (site.caller != nullptr || site.lows.latestCount() >= 2 || shape->sizes.size() >= 4);
}

// The loop draws a matrix of the shape that it keeps.
bool LoopTracker::isMadeOfRandomNumbers(const Site& site) const {
  const auto kept = definitions_.shape(site.largest.shape);
  if (!kept || kept->sizes.size() < 2) return false;
  const auto isRandom = [](const PythonFrame* frame) {
    return frameworkThat(Code::DrawsRandomNumbers, frame->file, frame->function) != nullptr;
  };
  return std::ranges::any_of(sites_, [&](const auto& entry) {
    const Site& other = entry.second;
    const auto drawn = definitions_.shape(other.largest.shape);
    return other.churn >= site.firstChurn && drawn && drawn->sizes == kept->sizes &&
           std::ranges::any_of(definitions_.pythonStack(other.origin.pythonStack), isRandom);
  });
}

std::optional<Leak> LoopTracker::leak(Symbols& symbols) const {
  const bool hasFailed = refused_ != nullptr;
  Leak leak{.peakBytes = peakBytes_, .device = device_};
  const Site* largest = nullptr;
  for (const auto& [origin, site] : sites_) {
    const LowPoints& lows = site.lows;
    const bool isOfModels = site.loop == Loop::Round && site.runsOnceAStep;
    const bool isClearLoop = site.loop != Loop::Round || isOfModels;
    const uint64_t leastRises = site.loop == Loop::Launch ? 16 : hasFailed && isClearLoop ? 2 : 5;
    const bool isRegrown = lows.countRises() < 2;
    if ((isRegrown ? lows.rises() : lows.countRises()) <
            std::max<uint64_t>(leastRises, isRegrown ? 3 : 0) ||
        !lows.isStillRising() || !isStillLooping(site)) {
      continue;
    }
    const bool isReleased = hasFailed && site.liveBytes < lows.latest() / 2;
    // After training, an evaluation that gathers its results ends by itself.
    const bool isSideLoop = !hasFailed && passes_ != 0 && site.loop != Loop::Step;
    const bool isKeptGraph =
        hasFailed && site.buildsGraph && site.hasGradients && site.loop != Loop::Step;
    if (isReleased || isSideLoop || isKeptGraph || (isRegrown && !isAppendedTo(site))) continue;

    // Finished models may only be waiting for the garbage collector.
    if (!hasFailed && (isOfModels || (isRegrown && mayBeCache(site)))) continue;

    // A line may run only every so many steps, or several times in one.
    uint64_t each = lows.riseEachTime();
    uint64_t times = lows.times();
    // Where the step is past counting, a pass stands for one.
    const double passes = passesInTruth(passes_);
    const auto step = steps_->hasLostCount() && dropped_.runsInAPass != 0
                          ? std::optional(static_cast<uint64_t>(passes) + 1)
                          : steps_->step();
    if (site.loop == Loop::Step && step && site.pass > site.firstPass) {
      const double stepsInPass = lows.hasSkipped() ? 1 : static_cast<double>(*step) / (passes + 1);
      const double passesEachTime =
          passesInTruth(site.pass - site.firstPass) / static_cast<double>(lows.timesSeen());
      const double stepsEachTime = passesEachTime * (stepsInPass > 0.75 ? 1 : stepsInPass);
      each = static_cast<uint64_t>(static_cast<double>(each) / stepsEachTime);
      times = *step;
    }
    // What is kept over accumulated passes may go at the end of the step.
    if (!hasFailed && times < 5) continue;
    const uint64_t bytes = hasFailed ? site.liveBytes : lows.latest();
    const uint64_t count = hasFailed ? site.liveCount : lows.latestCount();
    // An operator may make small tensors after its result, as a layer norm does.
    auto shape = definitions_.shape(site.largest.shape);
    if (!shape || !shape->fills(bytes, count)) shape = definitions_.shape(site.shape);
    addLine(leak,
            {symbols.stackOf(definitions_, site.origin), shape, bytes, count, each, isRegrown});
    if (largest == nullptr || lows.latest() > largest->lows.latest()) {
      largest = &site;
      leak.loop = site.loop;
      leak.times = times;
      leak.isOfModels = isOfModels;
      leak.isInEvaluation =
          (site.origin.isWithoutGrad() || !site.hasGradients) && site.loop != Loop::Step;
    }
  }
  constexpr uint64_t kMostLayers = 200;
  leak.mayBeWeights = leak.times <= kMostLayers && largest != nullptr && leak.loop == Loop::Round &&
                      !leak.isOfModels && passes_ == 0 && gemms_ == 0 &&
                      isMadeOfRandomNumbers(*largest);
  leak.hasEnded = largest != nullptr && leak.loop != Loop::Step && isLastLineNew();
  std::ranges::stable_sort(leak.lines, std::greater{}, &LeakingLine::bytes);
  return largest != nullptr ? std::optional(leak) : std::nullopt;
}

// A recurrent cell is called many times for each backward pass, but before nearly all of them.
bool LoopTracker::trains(const Caller& caller) const {
  return caller.hasTrained || caller.passesWithGraphs * 2 > passes_;
}

// One helper function may call the model for both training and evaluation.
Stack LoopTracker::partWithoutTraining(const Stack& stack, Symbols& symbols) const {
  std::set<const PythonFrame*> frames;
  const auto add = [&](uint32_t id) {
    for (const PythonFrame* frame : definitions_.pythonStack(id)) frames.insert(frame);
  };
  for (const auto& [key, caller] : callers_) {
    if (trains(caller)) add(caller.stack);
  }
  for (const auto& [origin, site] : sites_) {
    if (process_.roles.phaseOf(origin) == Phase::Backward) add(origin.pythonStack);
  }
  std::set<Frame> training;
  for (const PythonFrame* frame : frames) training.insert(symbols.frameOf(*frame));
  for (auto frame = stack.begin(); frame != stack.end(); ++frame) {
    if (frame->isUsers && !training.contains(*frame)) return {frame, stack.end()};
    // A library's training loop may begin with an evaluation.
    if (!frame->isUsers && (frame->function == "train" || frame->function == "fit")) break;
  }
  return {};
}

std::optional<ForwardCalls> LoopTracker::forwardCalls(Symbols& symbols) const {
  std::map<const Caller*, ForwardCalls> found;
  for (const auto& [origin, site] : sites_) {
    if (site.caller == nullptr || site.caller->graphCalls == 0 || !site.hasGradients) continue;
    ForwardCalls& calls = found[site.caller];
    calls.liveBytes += site.liveBytes;
    calls.keptBytes += site.call == site.caller->calls
                           ? std::min(site.liveBytes, site.lows.latest())
                           : site.liveBytes;
  }
  const auto most =
      std::ranges::max_element(found, {}, [](const auto& entry) { return entry.second.liveBytes; });
  if (most == found.end()) return std::nullopt;
  const Caller& caller = *most->first;
  const Stack stack = symbols.stackOf(definitions_, {.pythonStack = caller.stack});
  return ForwardCalls{stack,
                      caller.module,
                      caller.graphCalls,
                      most->second.liveBytes,
                      most->second.keptBytes,
                      trains(caller),
                      passes_ != 0,
                      partWithoutTraining(stack, symbols)};
}

}  // namespace cuwhy
