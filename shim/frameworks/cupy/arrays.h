// CuPy's pool is told only a size. The array that asks has been made a moment before, so it is the
// newest that the garbage collector knows, and has its shape but no data yet.
#pragma once

#include "record/tensors.h"

namespace cuwhy::cupy {

// Needs the GIL, and may start a collection. Empty if the memory is for something else.
std::optional<NewArray> arrayBeingMade(uint64_t bytes);

}  // namespace cuwhy::cupy
