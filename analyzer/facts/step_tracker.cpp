#include "facts/step_tracker.h"

#include <algorithm>

namespace cuwhy {

void StepTracker::add(const format::Origin& origin, uint64_t time) {
  Phase next = roles_.phaseOf(origin);
  // A loss is computed outside any module, and so is an evaluation's metric.
  const bool continues =
      phase_ == Phase::Forward || (phase_ == Phase::Evaluation && origin.isWithoutGrad != 0);
  if (next == Phase::Load && continues) next = phase_;

  if (next == Phase::Backward && phase_ != Phase::Backward) {
    backwardStart_ = time;
    passes_ = std::max(passes_, ++passesByPlace_[origin.pythonStack]);
  }
  if (next == Phase::Optimizer && passesInAStep_ == 0) passesInAStep_ = passes_;

  const uint64_t each = std::max<uint64_t>(passesInAStep_, 1);
  const bool isAhead = next == Phase::Load || next == Phase::Forward;
  step_ = isAhead ? passes_ / each + 1 : (passes_ + each - 1) / each;
  hasRun_ = hasRun_ || next == Phase::Forward || next == Phase::Backward;
  phase_ = next;
}

std::optional<uint64_t> StepTracker::step() const {
  return hasRun_ && !hasGap_ && step_ != 0 ? std::optional(step_) : std::nullopt;
}

}  // namespace cuwhy
