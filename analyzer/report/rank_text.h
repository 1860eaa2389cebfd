// The report's lines about the job's ranks.
#pragma once

#include "report/tensor_text.h"

namespace cuwhy {

Lines describeRankGroups(const Facts& facts);

}  // namespace cuwhy
