// Fixes that several causes offer.
#pragma once

#include "causes/shortage.h"

namespace cuwhy {

// Only where the cap refused.
Fix raiseTheCap(const Shortage& shortage);

}  // namespace cuwhy
