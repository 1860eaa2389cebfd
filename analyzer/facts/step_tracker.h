// Finds the training loop's steps from where tensors are allocated.
//
// An optimizer may allocate nothing after its first step, so steps are counted in backward passes:
// those that begin at one place, which makes a GAN's two passes one step, divided by how many came
// before the optimizer first ran, which does the same for gradient accumulation.
#pragma once

#include <optional>

#include "facts/code_roles.h"

namespace cuwhy {

class StepTracker {
 public:
  explicit StepTracker(CodeRoles& roles) : roles_(roles) {}

  void add(const format::Origin& origin, uint64_t time);

  // Events were dropped, so the count is lost.
  void addGap() { hasGap_ = true; }

  // From 1; empty before any model has run.
  std::optional<uint64_t> step() const;
  Phase phase() const { return phase_; }

  // When the backward pass that is now running began; empty outside one.
  std::optional<uint64_t> backwardStart() const {
    return phase_ == Phase::Backward ? std::optional(backwardStart_) : std::nullopt;
  }

 private:
  CodeRoles& roles_;
  Phase phase_ = Phase::Load;
  bool hasGap_ = false;
  bool hasRun_ = false;
  std::unordered_map<uint32_t, uint64_t> passesByPlace_;
  uint64_t passes_ = 0;
  uint64_t passesInAStep_ = 0;  // 0 until the optimizer has run
  uint64_t step_ = 1;
  uint64_t backwardStart_ = 0;
};

}  // namespace cuwhy
