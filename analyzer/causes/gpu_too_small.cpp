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
  // A pool asks the driver for up to this much more than was asked of it.
  const uint64_t step = refusal->name.ends_with("Async") ? 32 * kMiB : 2 * kMiB;
  if (requested >= kAbsurdBytes || held + requested + assumed + step <= total) return std::nullopt;

  const uint64_t needed = held + requested + overhead;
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
  verdict.fixes.push_back(
      {fmt::format("Getting past this point takes at least {}, and the rest of the job may need "
                   "more. Use a larger "
                   "GPU, or shrink the request or the largest holders: a smaller batch or model, "
                   "or lower precision.",
                   formatSize(needed))});
  return verdict;
}

}  // namespace cuwhy
