// Taichi asks the driver for memory inside an ndarray's constructor, or when it builds a tree of
// fields. It holds the GIL meanwhile.
#pragma once

#include "record/tensors.h"

namespace cuwhy::taichi {

std::optional<NewArray> arrayBeingMade(const Log& log, uint64_t bytes);

// If it is for a tree, has the agent list its fields before the job can destroy them.
void noteNewBlock(const Log& log);

}  // namespace cuwhy::taichi
