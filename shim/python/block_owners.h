// Which Python object's __init__ asked the driver for each live block. With this the agent finds
// an array's block without asking its framework, which may have freed what it knew of the array.
#pragma once

#include <cstdint>

#include "record/log.h"

namespace cuwhy {

void noteOwnerOfBlock(const Log& log, uint64_t address);
void forgetOwnerOfBlock(uint64_t address);

// The address of its newest block, if that is alive; else 0.
uint64_t blockOwnedBy(uint64_t object);

}  // namespace cuwhy
