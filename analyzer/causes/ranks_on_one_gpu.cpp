// Processes of one job share one GPU, although each could have had its own.
#include "causes/rule.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

// A stray context tips over any rank that nearly fills its GPU, and that may need far more.
constexpr Share kMisplacedThatMatters{1, 10};  // of the room

using JobProcesses = std::vector<const JobProcess*>;

// The GPU is that of the rank whose local number it has, or else of one that uses no other.
const JobProcess& findOwner(const Facts& facts) {
  return *std::ranges::min_element(facts.jobProcesses, {}, [&](const JobProcess& user) {
    const ProcessFacts& process = facts.processes[user.process];
    return std::tuple(process.localRank != user.device, user.usesAnotherGpu, process.rank);
  });
}

// Those that belong on another GPU, the largest first.
JobProcesses findMisplaced(const Facts& facts) {
  JobProcesses misplaced;
  if (facts.jobProcesses.size() < 2) return misplaced;
  const JobProcess& owner = findOwner(facts);
  for (const JobProcess& user : facts.jobProcesses) {
    const auto& rank = facts.processes[user.process].rank;
    const bool isOwners = &user == &owner || (rank && rank == facts.processes[owner.process].rank);
    if (!isOwners && (user.usesAnotherGpu || facts.idleGpus != 0)) misplaced.push_back(&user);
  }
  std::ranges::stable_sort(misplaced, std::greater{}, &JobProcess::bytes);
  return misplaced;
}

Text nameAll(const Facts& facts, const JobProcesses& users) {
  std::vector<int> ranks;
  for (const JobProcess* user : users) {
    const auto rank = facts.processes[user->process].rank;
    if (!rank)
      return trn(users.size(), "{n} other process of the job", "{n} other processes of the job");
    addOnce(ranks, *rank);
  }
  std::ranges::sort(ranks);
  return describeRanks(ranks);
}

void explainMisplaced(const Facts& facts, const JobProcess& largest, Finding& finding) {
  const Text line = describeLine(largest.stack, facts);
  if (!line.empty())
    finding.evidence.push_back(tr("{process} first used this GPU at {line}",
                                  nameOfProcess(facts, largest.process, true), line));
  if (facts.idleGpus != 0)
    finding.evidence.push_back(trn(facts.idleGpus, "{n} other GPU that the job can see was idle.",
                                   "{n} other GPUs that the job can see were idle."));
  const Text place = line.empty() ? tr("the first CUDA call") : placeOf(largest.stack, facts);
  const Text choose =
      tr("Choose each rank's GPU by its local rank, with cudaSetDevice, before {place}.", place);
  addFix(finding,
         facts.coverage.tensors || facts.coverage.python
             ? fixOr(choose, Remedy::ChooseGpuByRank, facts,
                     {.place = place, .process = largest.process, .device = largest.device})
             : Fix{choose});
  if (isIn(Code::LoadsCheckpoint, largest.stack))
    addFix(finding, fixForPool(Remedy::LoadOnHostInRanks, facts));
}

}  // namespace

Answer rules::ranksOnOneGpu(const Shortage& shortage) {
  const Facts& facts = shortage.facts;
  const JobProcesses misplaced = findMisplaced(facts);
  if (misplaced.empty() || shortage.isFrameworks)
    return No{"no process of the job belongs on another GPU"};
  uint64_t bytes = 0;
  for (const JobProcess* user : misplaced) bytes += user->bytes;
  const bool isMisplacedItself =
      std::ranges::count(misplaced, shortage.failure.process, &JobProcess::process) != 0;
  const uint64_t gone = isMisplacedItself ? shortage.memory.siblingProcesses.value_or(0) : bytes;
  if (minusOrZero(shortage.needed(), gone) > shortage.limit())
    return No{"it would not fit on a GPU of its own either"};
  const bool isLarge = isMisplacedItself || bytes >= kMisplacedThatMatters.of(shortage.limit());
  Finding finding =
      shortage.finding(isLarge ? Confidence::Likely : Confidence::Possible,
                       trn(misplaced.size(), "{others} uses it as well as {owner}",
                           "{others} use it as well as {owner}", nameAll(facts, misplaced),
                           nameOfProcess(facts, findOwner(facts).process, false)),
                       {sentences({shortage.describe(),
                                   tr("Of that, {size} belongs on other GPUs.", Size{bytes})})});
  explainMisplaced(facts, *misplaced.front(), finding);
  return finding;
}

// NCCL refuses two ranks on one GPU before any memory runs short.
Answer rules::duplicateGpu(const Facts& facts) {
  if (!facts.error().is(ErrorKind::DuplicateGpu)) return No{"NCCL found no two ranks on one GPU"};
  Finding finding{Confidence::Proven, tr("two ranks use one GPU, which NCCL refuses")};
  if (const JobProcesses misplaced = findMisplaced(facts); !misplaced.empty()) {
    explainMisplaced(facts, *misplaced.front(), finding);
  } else {
    finding.fixes = {{tr("Start no more ranks on a host than the GPUs that the job sees there.")}};
    if (!facts.coverage.run) {
      finding.fixes.push_back(
          {tr("If there are enough GPUs, have each rank set its device to its local rank first.")});
    }
  }
  return finding;
}

}  // namespace cuwhy
