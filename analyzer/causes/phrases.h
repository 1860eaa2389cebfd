// Wording that several causes and reports share.
#pragma once

#include <string>

#include "facts/facts.h"

namespace cuwhy {

// "SIGKILL"
std::string signalName(int signal);

// "exited with code 1"
std::string describeEnding(const Ending& ending);

// "could not see into /bin/x: it is statically linked"
std::string describeUnseen(const Note& note);

// "cuMemAlloc returned CUDA_ERROR_OUT_OF_MEMORY"
std::string describeResult(const RecordedCall& call);

// "3 failures"
std::string countOf(uint64_t count, const std::string& noun);

uint64_t survivedCount(const Facts& facts);

// A sentence for each of the first few failures that the job got past.
std::vector<std::string> describeSurvived(const Facts& facts);

}  // namespace cuwhy
