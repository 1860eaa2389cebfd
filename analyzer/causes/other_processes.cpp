// The job would have fitted, but processes outside it hold a large share of the GPU.
#include "causes/advice.h"
#include "causes/rule.h"
#include "causes/training_budget.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

// Of the GPU. Without NVML, the neighbours' share is only the least that they can hold.
constexpr Share kLargeNeighbours{1, 4};
constexpr Share kLargeNeighboursAtLeast{1, 6};
constexpr Share kNeighboursWorthATry{1, 8};
constexpr Share kGrowthThatMatters{1, 50};
constexpr Share kSameSize{9, 10};
constexpr uint64_t kSmallContext = 100 * kMiB;

Text describeNeighbour(const Neighbour& neighbour) {
  const Text details = join({tr("process {pid}", neighbour.pid),
                             neighbour.user.empty() ? Text() : tr("user {name}", neighbour.user),
                             neighbour.isGraphics ? tr("graphics") : Text()},
                            Separator::Phrases);
  const Text who =
      tr("{program} ({details})",
         neighbour.name.empty() ? tr("an unnamed program") : verbatim(neighbour.name), details);
  if (!neighbour.bytes) return tr("{neighbour} is on the GPU; NVML gives no size for it.", who);
  const Size size{*neighbour.bytes};
  if (neighbour.bytesAtStart == 0U)
    return tr("{neighbour} holds {size}, and came after the job started.", who, size);
  if (neighbour.bytesAtStart && neighbour.bytesAtStart < kSameSize.of(size.bytes))
    return tr("{neighbour} holds {size}, up from {before} when the job started.", who, size,
              Size{*neighbour.bytesAtStart});
  return tr("{neighbour} holds {size}.", who, size);
}

void listNeighbours(const Shortage& shortage, Texts& evidence) {
  constexpr size_t kMostNamed = 4;
  const Facts& facts = shortage.facts;
  for (size_t i = 0; i < std::min(facts.neighbours.size(), kMostNamed); ++i)
    evidence.push_back(describeNeighbour(facts.neighbours[i]));
  if (facts.isShareInferred)
    evidence.push_back(
        tr("NVML does not show this job's own share, as happens in containers and under WSL, so "
           "the other processes' share is worked out from the job's own figures."));
  if (facts.neighbours.empty()) {
    evidence.push_back(
        !facts.coverage.run ? tr("nvidia-smi, run on that machine, lists them.")
        : facts.coverage.nvml
            ? tr("NVML lists none of them, as in a container; run nvidia-smi on the host.")
            : tr("NVML could not be read, so their names are not known; try nvidia-smi."));
  }
  if (!shortage.knowsHolders() && !shortage.memory.otherProcesses)
    evidence.push_back(tr("A second framework in the same process would look the same."));
}

// To close one of these ends the user's session.
bool isOfDesktop(const Neighbour& neighbour) {
  return SearchText(neighbour.name)
      .hasAny({"Xorg", "Xwayland", "gnome-shell", "kwin", "plasmashell", "mutter", "compiz",
               "cinnamon", "xfwm", "Hyprland", "sddm", "dwm.exe", "explorer.exe"});
}

Text describeWhatToClose(const Shortage& shortage, uint64_t bytes) {
  const auto& neighbours = shortage.facts.neighbours;
  std::vector<Neighbour> programs = neighbours;
  std::erase_if(programs, isOfDesktop);
  uint64_t held = 0;
  for (const Neighbour& program : programs) held += program.bytes.value_or(bytes);
  if (programs.size() < neighbours.size() && held < bytes)
    return tr(
        "The desktop needs its share. It takes less with fewer windows or a lower resolution, and "
        "none if another GPU drives the screen.");
  const Text names = programs.empty() ? tr("what else uses this GPU") : namesOf(programs);
  return shortage.knowsHolders() ? tr("Free at least {size} by closing {programs}, or choose "
                                      "another GPU with CUDA_VISIBLE_DEVICES.",
                                      Size{bytes}, names)
                                 : tr("Free memory by closing {programs}, or choose another GPU "
                                      "with CUDA_VISIBLE_DEVICES.",
                                      names);
}

void addWaysToMakeRoom(const Shortage& shortage, Finding& finding) {
  const Facts& facts = shortage.facts;
  const Memory& memory = shortage.memory;
  const uint64_t free = !shortage.knowsHolders() && memory.free
                            ? *memory.free
                            : minusOrZero(shortage.safeLimit(), shortage.held());
  const Framework* named = facts.error().framework;
  if (!shortage.knowsHolders() && named != nullptr &&
      named->upFront == Framework::UpFront::FixedSize) {
    // A table of nvidia-smi is from when the job had no context.
    addFix(finding, fixFor(named, Remedy::ResizeUpFrontBlock, facts,
                           {.bytes = minusOrZero(free, kSmallContext)}));
  } else {
    addFix(finding, fixFor(ownerOfRefusedBlock(shortage), Remedy::ResizeUpFrontBlock, facts,
                           {.bytes = free}));
  }
  const Text beside = tr("Beside them, the job's allocations can total {size} now.",
                         Size{memory.jobBytes() + free});
  // Gradients and optimizer state may still be to come.
  const TrainingBudget budget = budgetOf(shortage);
  const uint64_t toCome = minusOrZero(budget.constant() + budget.stepScratch, shortage.safeLimit());
  const uint64_t lacking =
      std::max({minusOrZero(shortage.asked, free), std::min(toCome, shortage.neighbours), kMiB});
  finding.fixes.push_back({sentences({describeWhatToClose(shortage, lacking), beside})});
  if (auto fix = shrinkTheBatch(shortage, budget); fix && !fix->change.values.empty())
    addFix(finding, fix);
}

}  // namespace

// driver-not-ready explains a GPU in exclusive mode. Another process may be what has it.
Answer rules::gpuTaken(const Facts& facts) {
  return suspectIf(failedWith(facts, {"DEVICE_UNAVAILABLE", "DevicesUnavailable"}),
                   "the GPU was not busy");
}

Answer rules::otherProcesses(const Shortage& shortage) {
  const Facts& facts = shortage.facts;
  const Memory& memory = shortage.memory;
  if (shortage.isCap || shortage.needed() + shortage.withheld > shortage.total ||
      isTooLargeAtAnyBatch(budgetOf(shortage), shortage, shortage.total))
    return No{"it would not fit on an empty GPU either"};
  // A small neighbour tips over any job that nearly fills the GPU. It is to blame only if it has
  // taken what the job had before.
  const uint64_t own = minusOrZero(memory.jobBytes(), memory.siblingProcesses.value_or(0));
  const bool tookItsRoom =
      facts.processes[shortage.failure.process].peak >= own + shortage.asked &&
      memory.otherProcessesAtStart &&
      shortage.neighbours > *memory.otherProcessesAtStart + kGrowthThatMatters.of(shortage.total);
  if (!tookItsRoom &&
      shortage.neighbours <
          (memory.otherProcesses ? kLargeNeighbours : kLargeNeighboursAtLeast).of(shortage.total))
    return No{"other processes hold little"};

  Text reason = memory.otherProcesses ? tr("other processes hold {size} of its {total}",
                                           Size{shortage.neighbours}, Size{shortage.total})
                                      : tr("other processes hold at least {size} of its {total}",
                                           Size{shortage.neighbours}, Size{shortage.total});
  if (!facts.neighbours.empty())
    reason = tr("{reason}: {programs}", reason, namesOf(facts.neighbours));
  // A message does not tell how much more the job was about to ask for.
  const bool mayNeedMore = !shortage.knowsHolders() && shortage.neighbours < memory.jobBytes();
  Finding finding = shortage.finding(
      tookItsRoom   ? Confidence::Proven
      : mayNeedMore ? Confidence::Possible
                    : Confidence::Likely,
      reason,
      {sentences({shortage.describe(), shortage.knowsShares()
                                           ? tr("Alone on the GPU, that would have fitted.")
                                           : Text()})});
  listNeighbours(shortage, finding.evidence);
  addWaysToMakeRoom(shortage, finding);
  if (mayNeedMore) addFix(finding, useLessMemory(facts));
  return finding;
}

Answer rules::mayFitAlone(const Shortage& shortage) {
  if (!shortage.knowsShares() || shortage.isUnexplainedByFigures() ||
      shortage.neighbours < kNeighboursWorthATry.of(shortage.total) ||
      shortage.needed() > shortage.total)
    return No{"other processes hold little, or it would not fit alone"};
  return Finding{.evidence = {tr("This request would fit on an empty GPU; run the job alone to see "
                                 "whether the rest does.")}};
}

Answer rules::mayHaveNeighbours(const Facts& facts) {
  const auto& memory = facts.memory;
  const bool isShareUnknown =
      (wasRefusedMemory(facts) || isShortOfUnseenMemory(facts)) &&
      (!memory || (!memory->otherProcesses && !(memory->tensors && memory->free)));
  const bool hasItsStatus =
      bareCublasStatus(facts) && failedWith(facts, {"_NOT_INITIALIZED", "_ALLOC_FAILED"});
  return suspectIf(isShareUnknown || hasItsStatus || libraryGaveUp(facts) ||
                       facts.error().is(ErrorKind::ServerCacheTooSmall),
                   "it is known who holds the GPU");
}

}  // namespace cuwhy
