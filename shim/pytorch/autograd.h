// The backward pass runs on a thread with no Python frames. Each node takes a sequence number when
// the forward pass makes it, and that number leads back to the forward line.
#pragma once

#include "record/log.h"

namespace cuwhy {

// Fills in the running node, its forward stack, and whether gradients are off.
void addAutogradState(Log& log, format::Origin& origin);

}  // namespace cuwhy
