// With another allocator than its pool, such as malloc_async or none, CuPy asks the runtime for
// each array. It lets go of the GIL for that, so the array is found a moment before.
#pragma once

#include "record/tensors.h"

namespace cuwhy::cupy {

// Call it just before cupy.cuda.memory is imported.
void watchDirectBlocks();

// The array for which this thread is in the runtime. May be null.
const NewArray* arrayOfDirectBlock();

}  // namespace cuwhy::cupy
