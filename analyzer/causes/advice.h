// Fixes that several causes offer.
#pragma once

#include <optional>

#include "causes/shortage.h"

namespace cuwhy {

// Only where the cap refused.
Fix raiseTheCap(const Shortage& shortage);

// What fraction of the batch fits, in the trainer's own terms where there is one. Empty if
// activations are not what fills the GPU.
std::optional<Fix> shrinkTheBatch(const Shortage& shortage);

// For a framework that takes a block of its own choosing up front: the setting that gives it
// `bytes`. Empty for null, which preallocatorIn gives for a stack in no such framework.
std::optional<Fix> resizePreallocation(const char* preallocator, uint64_t bytes);
const char* preallocatorIn(const Stack& stack);

// Whether a frame lies in the Python package or the native library of that name.
bool isInPackage(const Stack& stack, const std::string& package);
bool isInHuggingFaceTrainer(const Stack& stack, const char* function = "");

}  // namespace cuwhy
