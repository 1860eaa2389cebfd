#include "replay/timeline.h"

#include <algorithm>
#include <array>

#include "common/size.h"
#include "frameworks/frameworks.h"
#include "replay/categories.h"
#include "replay/replay.h"

namespace cuwhy {
namespace {

using format::BlockKind;
using Sample = Timeline::Sample;

// The bands of a sample: a tensor's Category, then these.
enum Part : uint8_t {
  kUnsorted = static_cast<uint8_t>(Category::Activation) + 1,
  kCached,
  kDirect,
  kNone
};

uint64_t heightOf(const Sample& sample) {
  uint64_t sum = sample.bytes[kDirect];
  for (size_t part = 0; part < kCached; ++part) sum += sample.bytes[part];
  return sum;
}

// Whenever it is full, neighbours merge, and each stretch stands for twice as many events.
class Stretches {
 public:
  explicit Stretches(size_t most) : most_(std::max<size_t>(most / 4, 1) * 2) {}

  void add(const Sample& sample) {
    if (count_++ % eventsEach_ != 0) {
      merge(all_.back(), {sample, sample});
      return;
    }
    if (all_.size() == most_) {
      for (size_t i = 0; i < most_; i += 2) merge(all_[i / 2] = all_[i], all_[i + 1]);
      all_.resize(most_ / 2);
      eventsEach_ *= 2;
    }
    all_.push_back({sample, sample});
  }

  // Each stretch's extremes, together with `samples`.
  std::vector<Sample> mergedWith(std::vector<Sample> samples) const {
    for (const Stretch& stretch : all_) {
      samples.push_back(stretch.high);
      if (stretch.low.time != stretch.high.time) samples.push_back(stretch.low);
    }
    std::ranges::stable_sort(samples, {}, &Sample::time);
    return samples;
  }

 private:
  struct Stretch {
    Sample low;
    Sample high;
  };

  static void merge(Stretch& first, const Stretch& second) {
    if (heightOf(second.high) >= heightOf(first.high)) first.high = second.high;
    if (heightOf(second.low) < heightOf(first.low)) first.low = second.low;
  }

  const size_t most_;
  std::vector<Stretch> all_;
  uint64_t count_ = 0;
  uint64_t eventsEach_ = 1;
};

// For a block of a framework's pool, kCached; the tensors in it are taken off later.
Part partOf(const format::BlockBegin& block, const Definitions& definitions,
            Categories& categories) {
  if (block.kind != BlockKind::Tensor) {
    if (!occupiesDevice(block.kind)) return kNone;
    return isFromTensorPool(definitions, block.origin) ? kCached : kDirect;
  }
  const Category category = categories.of(block);
  if (category == Category::Parameter) categories.addParameter(block);
  return static_cast<Part>(category);
}

void addStep(uint64_t time, std::optional<uint64_t> number, uint64_t& spacing,
             std::vector<Timeline::Step>& steps) {
  constexpr size_t kMostSteps = 1000;
  // The count falls when passes turn out to be accumulated.
  while (number && !steps.empty() && steps.back().number > *number) steps.pop_back();
  if (!number || (!steps.empty() && steps.back().number == *number) || (*number - 1) % spacing != 0)
    return;
  steps.push_back({time, *number});
  if (steps.size() < kMostSteps) return;
  spacing *= 2;
  std::erase_if(steps,
                [&](const Timeline::Step& step) { return (step.number - 1) % spacing != 0; });
}

class TimelineRecorder : public ReplayObserver {
 public:
  TimelineRecorder(const ProcessState& process, int device, size_t mostSamples)
      : device_(device), categories_(process.definitions, process.roles), stretches_(mostSamples) {}

  Timeline finish() {
    flush();
    return {stretches_.mergedWith(outline_), steps_};
  }

 private:
  void onOutline(const ProcessState& now, const format::Outline& outline) override {
    Sample sample{now.time};
    sample.bytes[kUnsorted] = outline.peakTensorBytes;
    sample.bytes[outline.peakTensorBytes != 0 ? kCached : kDirect] =
        minusOrZero(outline.peakBytes, outline.peakTensorBytes);
    if (outline.device == device_) outline_.push_back(sample);
  }

  void onBlockBegin(const ProcessState& now, const LiveBlock& live) override {
    const format::BlockBegin& block = live.block;
    const Part part = parts_[live] = std::max<int>(block.device, 0) == device_
                                         ? partOf(block, now.definitions, categories_)
                                         : kNone;
    change(now, part, block.bytes);
    if (part != kNone && block.kind == BlockKind::Tensor && !now.isInGap)
      addStep(now.time, now.steps.step(), spacing_, steps_);
  }

  void onBlockEnd(const ProcessState& now, const LiveBlock& live, BlockFate /*fate*/) override {
    change(now, parts_[live], -live.block.bytes);
  }

  // One event may end or replace several blocks, and gives one sample.
  void change(const ProcessState& now, Part part, uint64_t bytes) {
    if (part == kNone) return;
    if (changeTime_ != now.time || now.isInGap) flush();
    live_[part] += bytes;
    if (!now.isInGap) changeTime_ = now.time;
  }

  void flush() {
    if (changeTime_ == 0) return;
    Sample sample{std::exchange(changeTime_, 0), live_};
    // Under cudaMallocAsync the tensors lie in a pool of the driver's.
    const uint64_t tensors = heightOf(sample) - live_[kDirect];
    sample.bytes[kCached] = minusOrZero(live_[kCached], tensors);
    sample.bytes[kDirect] = minusOrZero(live_[kDirect], minusOrZero(tensors, live_[kCached]));
    stretches_.add(sample);
  }

  const int device_;
  Categories categories_;
  Stretches stretches_;
  std::vector<Sample> outline_;  // never thinned
  PerBlock<Part> parts_;
  std::array<uint64_t, kNone> live_{};
  uint64_t changeTime_ = 0;  // of a change that has no sample yet
  std::vector<Timeline::Step> steps_;
  uint64_t spacing_ = 1;
};

}  // namespace

Timeline readTimeline(const std::string& stem, int device, size_t mostSamples) {
  Replay replay(stem);
  TimelineRecorder recorder(replay.stateOf(0), device, mostSamples);
  replay.subscribe(recorder);
  replay.run();
  return recorder.finish();
}

}  // namespace cuwhy
