// Which library code made a tensor, where that tells its role.
#pragma once

#include <string_view>
#include <vector>

#include "dump/definitions.h"
#include "facts/framework.h"

namespace cuwhy {

// DDP's copy of the gradients, which it sends to the other ranks.
constexpr const char* kDdpBuckets = "DDP buckets";

// Among the frames inside the innermost call of a module. May be null.
const TensorMaker* findTensorMaker(const std::vector<const PythonFrame*>& stack);

// One with a pool of its own, among all the frames. May be null.
const TensorMaker* findMakerWithOwnPool(const std::vector<const PythonFrame*>& stack);

// Whether models commonly give that name to their cached keys and values.
bool namesKvCache(std::string_view name);

}  // namespace cuwhy
