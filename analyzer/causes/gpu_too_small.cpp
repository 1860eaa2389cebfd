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

// The most that contexts, loaded kernels and the driver's own reserve could plausibly take. Memory
// that is unaccounted for beyond this may well be another process's.
uint64_t plausibleOverhead(const Memory& memory) {
  const uint64_t each = std::min(std::max(kGiB, *memory.total / 25), *memory.total * 3 / 10);
  return each * memory.processCount + memory.possibleRounding;
}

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
  if (std::max({rest, *facts.failure->requested}) > std::max(fixed, activations)) {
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

std::optional<Verdict> findGpuTooSmall(const Facts& facts) {
  const RecordedCall* refusal = facts.failure ? facts.failure->refusal() : nullptr;
  if (refusal == nullptr || allocatesHostMemory(*refusal) || refusal->name.ends_with("Managed") ||
      !facts.failure->requested || !facts.memory || !facts.memory->total) {
    return std::nullopt;
  }
  const Memory& memory = *facts.memory;
  const uint64_t total = *memory.total;
  const uint64_t requested = *facts.failure->requested;
  const uint64_t held = memory.jobBytes();
  const uint64_t overhead =
      memory.free ? std::min(memory.unexplained.value_or(0), plausibleOverhead(memory)) : 0;
  // Without the driver's figure of what was free, only the job's own bytes are evidence.
  const uint64_t assumed = memory.free ? overhead : std::min(plausibleOverhead(memory), total / 10);
  // A pool asks the driver for more than was asked of it.
  const uint64_t asked = std::max(requested, requestedBytes(*refusal).value_or(0));
  const uint64_t step = refusal->name.ends_with("Async") ? 32 * kMiB : 2 * kMiB;
  if (requested >= kAbsurdBytes || held + asked + assumed + step <= total) return std::nullopt;

  const uint64_t cached = memory.cached.value_or(0);
  const uint64_t needed = held - cached + requested + overhead;
  Verdict verdict{"gpu-too-small", Confidence::Likely,
                  fmt::format("out of memory on GPU {}: the job needs more than its {}",
                              memory.device, formatSize(total))};
  verdict.evidence.push_back(fmt::format(
      "The job held {} and asked for {} more{}.", formatSize(held), formatSize(requested),
      memory.free ? ", with " + formatSize(*memory.free) + " free" : ""));
  if (memory.siblingProcesses.value_or(0) != 0) {
    verdict.evidence.push_back(
        fmt::format("Of that, {} is in other processes of this job on the same GPU.",
                    formatSize(*memory.siblingProcesses)));
    verdict.alternatives.emplace_back("ranks-on-one-gpu");
  }
  if (requested > total) {
    verdict.evidence.emplace_back(
        "That one request is larger than the whole GPU, so check its size first.");
    verdict.alternatives.emplace_back("giant-allocation");
  }
  if (memory.free && memory.unexplained > overhead) {
    verdict.evidence.push_back(
        fmt::format("Another {} is not the job's. It would not have fitted without that either.",
                    formatSize(*memory.unexplained - overhead)));
  }
  addDoubts(facts, needed, verdict);
  verdict.fixes.push_back({fmt::format(
      "Getting past this point takes {}, and the rest of the job may need more. {}",
      needed > total ? "at least " + formatSize(needed) : "a little more than the GPU has",
      adviceFor(facts))});
  return verdict;
}

}  // namespace cuwhy
