// CuPy's pool is told only a size. The array that asks has been made a moment before, so it is the
// newest that the garbage collector knows, and has its shape but no data yet.
#pragma once

#include "record/tensors.h"

namespace cuwhy::cupy {

struct Request {
  uint64_t bytes = 0;
  uint64_t unit = 1;  // to which they have been rounded up
};

// Needs the GIL, and may start a collection. Empty if the memory is for something else.
std::optional<NewArray> arrayBeingMade(Request request);

}  // namespace cuwhy::cupy
