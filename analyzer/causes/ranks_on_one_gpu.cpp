// Processes of one job crowd one GPU, although each could have had its own.
#include <fmt/core.h>

#include <algorithm>

#include "causes/causes.h"
#include "causes/phrases.h"
#include "common/settings.h"
#include "common/size.h"

namespace cuwhy {
namespace {

// The GPU is that of the rank whose local number it has, or else of one that uses no other.
const Tenant& findOwner(const Facts& facts) {
  return *std::ranges::min_element(facts.tenants, {}, [&](const Tenant& tenant) {
    const ProcessFacts& process = facts.processes[tenant.process];
    return std::tuple(process.localRank != tenant.device, tenant.usesAnotherGpu, process.rank);
  });
}

std::vector<const Tenant*> findIntruders(const Facts& facts) {
  std::vector<const Tenant*> intruders;
  if (facts.tenants.size() < 2) return intruders;
  const Tenant& owner = findOwner(facts);
  for (const Tenant& tenant : facts.tenants) {
    const auto& rank = facts.processes[tenant.process].rank;
    const bool isOwners =
        &tenant == &owner || (rank && rank == facts.processes[owner.process].rank);
    if (!isOwners && (tenant.usesAnotherGpu || facts.idleGpus != 0)) intruders.push_back(&tenant);
  }
  std::ranges::stable_sort(intruders, std::greater{}, &Tenant::bytes);
  return intruders;
}

std::string nameAll(const Facts& facts, const std::vector<const Tenant*>& tenants) {
  std::vector<int> ranks;
  for (const Tenant* tenant : tenants) {
    const auto rank = facts.processes[tenant->process].rank;
    if (!rank) return countOf(tenants.size(), "other process") + " of the job";
    addOnce(ranks, *rank);
  }
  std::ranges::sort(ranks);
  return describeRanks(ranks);
}

void explain(const Facts& facts, const std::vector<const Tenant*>& intruders, Verdict& verdict) {
  const Tenant& largest = *intruders.front();
  const std::string line = describeLine(largest.stack, facts);
  if (!line.empty()) {
    verdict.evidence.push_back(fmt::format("{} first used this GPU at {}",
                                           nameOfProcess(facts, largest.process, true), line));
  }
  if (facts.idleGpus != 0) {
    verdict.evidence.push_back(countOf(facts.idleGpus, "other GPU") + " that the job can see " +
                               (facts.idleGpus == 1 ? "was" : "were") + " idle.");
  }

  const std::string before =
      line.empty() ? "before the first CUDA call" : "before " + placeOf(largest.stack, facts);
  const auto& environment = facts.processes[largest.process].environment;
  std::string number = "rank";
  for (const char* name : kLocalRankVariables) {
    if (number == "rank" && environment.contains(name))
      number = fmt::format("int(os.environ[\"{}\"])", name);
  }
  verdict.fixes.push_back(
      {facts.coverage.tensors || facts.coverage.python
           ? fmt::format("Call torch.cuda.set_device({}) {}, and write \"cuda\" where the code "
                         "names GPU {}.",
                         number, before, largest.device)
           : "Choose each rank's GPU by its local rank, with cudaSetDevice, " + before + "."});
  if (isUnderTorchLoad(largest.stack)) {
    verdict.fixes.push_back(
        {"Pass map_location=\"cpu\" to torch.load: a checkpoint goes back to the GPU that saved "
         "it."});
  }
}

}  // namespace

std::optional<Verdict> findRanksOnOneGpu(const Shortage& shortage) {
  const Facts& facts = shortage.facts;
  const auto intruders = findIntruders(facts);
  uint64_t bytes = 0;
  bool isIntruder = false;
  for (const Tenant* intruder : intruders) {
    bytes += intruder->bytes;
    isIntruder = isIntruder || intruder->process == shortage.failure.process;
  }
  // With each on its own GPU, this request must fit.
  const uint64_t gone = isIntruder ? shortage.memory.siblingProcesses.value_or(0) : bytes;
  const bool wouldFit = excess(shortage.needed(), gone) <= shortage.limit();
  if (intruders.empty() || !wouldFit || shortage.isFrameworks) return std::nullopt;

  // A stray context tips over any rank that nearly fills its GPU, and that may need far more.
  const bool isLarge = isIntruder || bytes >= shortage.limit() / 10;
  Verdict verdict =
      shortage.verdict("ranks-on-one-gpu", isLarge ? Confidence::Likely : Confidence::Possible,
                       fmt::format("{} {} it as well as {}", nameAll(facts, intruders),
                                   intruders.size() == 1 ? "uses" : "use",
                                   nameOfProcess(facts, findOwner(facts).process, false)));
  verdict.evidence.push_back(
      fmt::format("{} Of that, {} belongs on other GPUs.", shortage.describe(), formatSize(bytes)));
  if (!isLarge) verdict.alternatives = {shortage.isCap ? "cap-reached" : "gpu-too-small"};
  explain(facts, intruders, verdict);
  return verdict;
}

// NCCL refuses two ranks on one GPU before any memory runs short.
std::optional<Verdict> findDuplicateGpu(const Facts& facts) {
  const Exception* exception = facts.exception();
  if (exception == nullptr || !exception->mentions({"Duplicate GPU detected"})) return std::nullopt;
  Verdict verdict{"ranks-on-one-gpu", Confidence::Proven,
                  "two ranks use one GPU, which NCCL refuses"};
  if (const auto intruders = findIntruders(facts); !intruders.empty()) {
    explain(facts, intruders, verdict);
  } else {
    verdict.fixes.push_back(
        {"Start no more ranks on a host than the GPUs that the job sees there."});
  }
  return verdict;
}

}  // namespace cuwhy
