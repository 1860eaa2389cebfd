// Numba asks the driver for an array's memory inside the array's constructor, without the GIL.
#pragma once

#include "record/tensors.h"

namespace cuwhy::numba {

std::optional<NewArray> arrayBeingMade(const Log& log);

}  // namespace cuwhy::numba
