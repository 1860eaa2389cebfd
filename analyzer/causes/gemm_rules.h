// The rules that NVIDIA documents for a GEMM's arguments.
#pragma once

#include <string>
#include <vector>

#include "read/recorded_call.h"

namespace cuwhy {

struct BrokenRule {
  std::string argument;
  std::string problem;  // "lda is 8, but must be at least m = 64, because transa is CUBLAS_OP_N"
  std::string fix;
  std::string hint;  // how the mistake may have come about
};

std::vector<BrokenRule> findBrokenRules(const RecordedCall& call);

// "m=64 n=32 k=16 transa=N ..."
std::string describeGemm(const RecordedCall& call);

// A sentence with the arguments, and the rules that they were found to keep.
std::string describeLegalGemm(const RecordedCall& call);

}  // namespace cuwhy
