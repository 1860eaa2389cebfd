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

// "rank 3", "ranks 0, 2-7"
std::string describeRanks(const std::vector<int>& sorted);
// "rank 3" or "process 1234"
std::string nameOfProcess(const Facts& facts, size_t process, bool startsSentence);
// "rank 3 peaked at 7.50 GiB, 2.1 times the others' 3.57 GiB"
std::string describeImbalance(const Imbalance& imbalance);
// "Xorg, firefox": the few that hold the most.
std::string namesOfNeighbours(const Facts& facts);
std::string describeCrossing(const Facts& facts);

// "train.py:41", and "train.py:41: out = model(batch)". Empty without a stack.
std::string placeOf(const Stack& stack, const Facts& facts);
std::string describeLine(const Stack& stack, const Facts& facts);

uint64_t survivedCount(const Facts& facts);

// A sentence for each of the first few failures that the job got past.
std::vector<std::string> describeSurvived(const Facts& facts);

}  // namespace cuwhy
