// Fixes that several rules offer.
#pragma once

#include "causes/training_budget.h"
#include "frameworks/frameworks.h"

namespace cuwhy {

// Only where the cap refused.
Fix raiseTheCap(const Shortage& shortage);

// What fraction of the batch fits, in the trainer's own terms where there is one. Empty if
// activations are not what fills the GPU.
std::optional<Fix> shrinkTheBatch(const Shortage& shortage, const TrainingBudget& budget);

// For a job of which it is not known what fills the GPU. It goes by the moment and the tool.
Fix useLessMemory(const Facts& facts);

// The node of a model's graph that asked, where the error names it.
std::optional<Text> describeNode(const Facts& facts);

// The percentage of the GPU that a block of this size is, if that is some framework's default.
std::optional<int> defaultShare(uint64_t bytes, const Shortage& shortage);

// The framework whose up-front block is the request that was refused. May be null.
const Framework* ownerOfRefusedBlock(const Shortage& shortage);

// Whether a compiled function was refused, and its temporaries are much of what it needs.
bool isScratchRefused(const Shortage& shortage);

}  // namespace cuwhy
