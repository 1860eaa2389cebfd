// The parent initialised CUDA and then forked. The child cannot use it.
#include <fmt/core.h>

#include "causes/causes.h"
#include "causes/phrases.h"
#include "causes/setup_facts.h"

namespace cuwhy {

std::optional<Verdict> findForkAfterInit(const Facts& facts) {
  const Exception* exception = facts.exception();
  const bool saysSo = exception != nullptr && exception->mentions({"re-initialize CUDA in forked"});
  const ProcessFacts* parent = nullptr;
  if (failedWith(facts, {"CUDA_ERROR_NOT_INITIALIZED", "InitializationError",
                         "CUBLAS_STATUS_NOT_INITIALIZED"})) {
    const ProcessFacts& child = facts.processes[facts.failure->process];
    for (const ProcessFacts& other : facts.processes) {
      // A child that has called exec can initialise CUDA, and then has GPUs of its own.
      if (other.host == child.host && other.pid == child.parentPid &&
          other.program == child.program && other.startTime < child.startTime &&
          !other.gpus.empty() && child.gpus.empty()) {
        parent = &other;
      }
    }
  }
  if (parent == nullptr && !saysSo) return std::nullopt;

  Verdict verdict{"fork-after-init", saysSo ? Confidence::Proven : Confidence::Likely,
                  "a process forked after it had initialised CUDA, and the child cannot use it"};
  if (parent != nullptr) {
    verdict.evidence.push_back(
        fmt::format("In process {}, {}. Its parent, {}, had initialised CUDA.",
                    facts.processes[facts.failure->process].pid,
                    describeResult(facts.failure->call), parent->pid));
  }
  const std::string line = describeLine(facts.firstCudaCall, facts);
  if (!facts.firstCudaCall.empty()) verdict.evidence.push_back("CUDA was first used at " + line);
  const bool isInLoader = exception != nullptr && exception->mentions({"DataLoader"});
  verdict.fixes.push_back(
      {isInLoader ? "Keep the dataset on the CPU and move each batch in the loop, or pass "
                    "multiprocessing_context=\"spawn\" to the DataLoader."
       : facts.coverage.python || saysSo
           ? "Start the children with multiprocessing.get_context(\"spawn\"), "
             "or fork before the first CUDA call."
           : "Fork before the first CUDA call, or exec in the child."});
  return verdict;
}

}  // namespace cuwhy
