// The job's own memory and its request do not fit, even with the GPU to itself.
#include <fmt/core.h>

#include <algorithm>

#include "causes/causes.h"
#include "common/size.h"
#include "facts/statuses.h"

namespace cuwhy {
namespace {

// No GPU is near this: the size is a corrupt one, and a larger card would not help.
constexpr uint64_t kAbsurdBytes = 4096 * kGiB;

// These look the same at the failure, and are cured in other ways.
void addDoubts(const Facts& facts, uint64_t needed, Verdict& verdict) {
  const Memory& memory = *facts.memory;
  // A pool always has a little idle.
  if (memory.cached > *memory.total / 50 && needed <= *memory.total) {
    verdict.confidence = Confidence::Possible;
    verdict.evidence.push_back("It would fit if PyTorch could use the " +
                               formatSize(*memory.cached) + " that is idle in its pool.");
    verdict.alternatives.emplace_back("fragmentation");
  }
  // The optimizer's state is there from the second step on, and from then all steps should be
  // alike.
  if (facts.position && (facts.position->step > 2 || facts.position->isPastCounting)) {
    verdict.confidence = Confidence::Possible;
    verdict.evidence.emplace_back(
        "Earlier steps fitted, so something has grown, or this part of the job differs.");
    verdict.alternatives.insert(verdict.alternatives.end(), {"leak", "input-grew"});
  }
}

std::string adviceFor(const Facts& facts) {
  uint64_t fixed = 0;
  uint64_t activations = 0;
  for (const auto& [category, bytes] : facts.tensorBytesByCategory()) {
    if (category == "activation") {
      activations = bytes;
    } else if (category != "other") {
      fixed += bytes;
    }
  }
  const uint64_t rest =
      facts.memory->jobBytes() - std::min(facts.memory->jobBytes(), fixed + activations);
  if (std::max({rest, facts.failure->requested.value_or(0)}) > std::max(fixed, activations)) {
    return "Shrink the request or the largest holders, or use a larger GPU.";
  }
  if (activations >= fixed) {
    return fmt::format(
        "A smaller batch shrinks the {} of activations; the {} of parameters, gradients and "
        "optimizer state stays.",
        formatSize(activations), formatSize(fixed));
  }
  return fmt::format(
      "A smaller batch does not shrink the {} of parameters, gradients and optimizer state; a "
      "smaller "
      "model, lower precision or a lighter optimizer does.",
      formatSize(fixed));
}

}  // namespace

std::optional<Verdict> findGpuTooSmall(const Shortage& shortage) {
  if (shortage.requested >= kAbsurdBytes) return std::nullopt;
  const Facts& facts = shortage.facts;
  const Memory& memory = shortage.memory;
  const uint64_t total = shortage.total;
  const uint64_t requested = shortage.requested;
  const uint64_t needed = shortage.live();
  Verdict verdict = shortage.verdict("gpu-too-small", Confidence::Likely,
                                     "the job needs more than its " + formatSize(total));
  verdict.evidence.push_back(shortage.describe());
  if (memory.siblingProcesses.value_or(0) != 0) {
    verdict.evidence.push_back(
        fmt::format("Of that, {} is in other processes of this job on the same GPU.",
                    formatSize(*memory.siblingProcesses)));
  }
  if (requested > total) {
    verdict.evidence.emplace_back(
        "That one request is larger than the whole GPU, so check its size first.");
    verdict.alternatives.emplace_back("giant-allocation");
  }
  if (shortage.strangers != 0) {
    verdict.evidence.push_back(
        fmt::format("Another {} is not the job's.", formatSize(shortage.strangers)));
  }
  addDoubts(facts, needed, verdict);
  verdict.fixes.push_back({fmt::format(
      "Getting past this point takes {}, and the rest of the job may need more. {}",
      needed > total ? "at least " + formatSize(needed) : "a little more than the GPU has",
      adviceFor(facts))});
  return verdict;
}

}  // namespace cuwhy
