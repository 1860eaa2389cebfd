// Each cause is one file with one function, which answers only if the facts show that cause.
#pragma once

#include <optional>

#include "causes/shortage.h"
#include "causes/verdict.h"
#include "facts/facts.h"

namespace cuwhy {

// The first cause that answers, in the order below.
Verdict judge(const Facts& facts);

std::optional<Verdict> findUnseenJob(const Facts& facts);
std::optional<Verdict> findNoFailure(const Facts& facts);
std::optional<Verdict> findKilled(const Facts& facts);
std::optional<Verdict> findSimulationArtefact(const Facts& facts);
std::optional<Verdict> findGemmBadArgument(const Facts& facts);
std::optional<Verdict> findDuplicateGpu(const Facts& facts);

std::optional<Verdict> findRanksOnOneGpu(const Shortage& shortage);
std::optional<Verdict> findOtherProcesses(const Shortage& shortage);
std::optional<Verdict> findCapReached(const Shortage& shortage);
std::optional<Verdict> findGpuTooSmall(const Shortage& shortage);

std::optional<Verdict> findNotCuda(const Facts& facts);
Verdict describeUnknown(const Facts& facts);

}  // namespace cuwhy
