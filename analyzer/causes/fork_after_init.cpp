// The parent initialised CUDA and then forked. The child cannot use it.
#include "causes/rule.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

Fix startWithSpawn(const Facts& facts) {
  return fixOr(tr("Start the children with multiprocessing.get_context(\"spawn\"), or fork "
                  "before the first CUDA call."),
               Remedy::StartWithSpawn, facts);
}

}  // namespace
namespace {

const ProcessFacts* findInitialisedParent(const Facts& facts) {
  if (!failedWith(facts, {"CUDA_ERROR_NOT_INITIALIZED", "InitializationError",
                          "CUBLAS_STATUS_NOT_INITIALIZED"}))
    return nullptr;
  const ProcessFacts& child = facts.processes[facts.failure->process];
  const ProcessFacts* parent = nullptr;
  for (const ProcessFacts& other : facts.processes) {
    // A child that has called exec can initialise CUDA, and then has GPUs of its own.
    if (other.host == child.host && other.pid == child.parentPid &&
        other.program == child.program && other.startTime < child.startTime &&
        !other.gpus.empty() && child.gpus.empty())
      parent = &other;
  }
  return parent;
}

}  // namespace

Answer rules::forkAfterInit(const Facts& facts) {
  const bool saysSo = facts.error().is(ErrorKind::ForkAfterInit);
  const ProcessFacts* parent = findInitialisedParent(facts);
  if (parent == nullptr && !saysSo) return No{"no forked child failed to initialise CUDA"};
  Finding finding{
      saysSo ? Confidence::Proven : Confidence::Likely,
      tr("a process forked after it had initialised CUDA, and the child cannot use it")};
  if (parent != nullptr) {
    finding.evidence.push_back(
        tr("In process {pid}, {result}. Its parent, {parent}, had initialised CUDA.",
           facts.processes[facts.failure->process].pid, describeResult(facts.failure->call),
           parent->pid));
  }
  if (!facts.firstCudaCall.empty())
    finding.evidence.push_back(
        tr("CUDA was first used at {line}", describeLine(facts.firstCudaCall, facts)));
  addFix(finding, facts.coverage.python || saysSo
                      ? startWithSpawn(facts)
                      : Fix{tr("Fork before the first CUDA call, or exec in the child.")});
  return finding;
}

Answer rules::statusOfFork(const Facts& facts) {
  // cuSPARSE has the same words for a status of its own.
  if (!facts.failure || facts.failure->record || facts.error().is(ErrorKind::CusparseFailed) ||
      !failedWith(facts, {"CUDA_ERROR_NOT_INITIALIZED", "InitializationError"}))
    return No{"no unknown call failed to initialise CUDA"};
  Finding finding{
      Confidence::Possible,
      tr("CUDA could not be initialised, most often because the process was forked after "
         "its parent had used CUDA"),
      {citeFailure(facts)}};
  addFix(finding, startWithSpawn(facts));
  return finding;
}

}  // namespace cuwhy
