// The report's lines about what lay behind a failed GEMM's pointers, and its last success.
#pragma once

#include "report/tensor_text.h"

namespace cuwhy {

Lines describeOperands(const Facts& facts);
Lines describeLastSuccess(const Facts& facts);

}  // namespace cuwhy
