// One early block, sized by a framework's default, leaves no room for the rest.
#include <cmath>

#include "causes/advice.h"
#include "causes/rule.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

// Of the room.
constexpr Share kLargeDefaultBlock{1, 4};
constexpr Share kLargeBlock{1, 2};
// More than this, outside the pool of the framework that failed, is another framework's.
constexpr Share kSecondFramework{1, 3};
constexpr uint64_t kLargestContextAndLibraries = 2 * kGiB;

bool isEarly(const Holder& block, const Facts& facts) {
  uint64_t before = 0;
  for (const Holder& other : facts.holders) {
    if (other.firstTime < block.firstTime) before += other.bytes / other.count;
  }
  return before < block.bytes / 4;
}

// Its share of the GPU may tell whose it is.
Fix resizeUnknownBlock(uint64_t fits, std::optional<int> percent, const Facts& facts) {
  for (const Framework* framework : frameworks()) {
    const auto isMeant = [&](double share) { return std::lround(share * 100) == percent; };
    if (framework->upFront != Framework::UpFront::ShareByDefault ||
        std::ranges::none_of(framework->defaultShares, isMeant))
      continue;
    if (auto fix = fixFor(framework, Remedy::ResizeUpFrontBlock, facts, {.bytes = fits})) {
      fix->text =
          sentences({tr("That share is the default of {framework}.", framework->name), fix->text});
      return *fix;
    }
  }
  return {
      tr("Have that library take {size} at most, or take memory only as it needs it.", Size{fits})};
}

}  // namespace

Answer rules::refusedUpFrontBlock(const Shortage& shortage) {
  const Failure& failure = shortage.failure;
  const uint64_t room = minusOrZero(shortage.safeLimit(), shortage.held());
  if (!shortage.facts.error().node.empty()) return No{"a node of the model asked for it"};
  if (failure.tensor) return No{"the request is an array, whose size the job chose"};
  const auto percent = defaultShare(shortage.requested, shortage);
  if (percent && shortage.knowsHolders() && upFrontFrameworkIn(failure.stack) == nullptr &&
      !failure.isTensorRefusal && failure.requested) {
    Finding finding = shortage.finding(
        Confidence::Possible,
        tr("a library asks for {percent}% of the GPU in one block, which does not fit", *percent),
        {shortage.describe()});
    finding.fixes = {
        {tr("Have it take {size} at most, or take memory only as it needs it.", Size{room / 2})}};
    return finding;
  }
  const Framework* framework = ownerOfRefusedBlock(shortage);
  if (framework != nullptr && framework == shortage.facts.poolOwner &&
      framework->pool == Framework::Pool::Arena && shortage.memory.tensors.value_or(0) != 0)
    return No{"its pool is in use already, and only tried to grow"};
  const auto fix = fixFor(framework, Remedy::ResizeUpFrontBlock, shortage.facts, {.bytes = room});
  if (!fix) return No{"the request is no framework's up-front block, or no smaller one fits"};
  Finding finding = shortage.finding(Confidence::Likely,
                                     tr("{framework} takes {size} up front, which does not fit",
                                        framework->name, Size{shortage.requested}),
                                     {shortage.describe()});
  finding.fixes = {*fix};
  return finding;
}

// The framework saw that it would not fit, and never asked the driver.
Answer rules::upFrontBlockByMessage(const Facts& facts) {
  const ErrorReport& error = facts.error();
  if (!error.is(ErrorKind::UpFrontBlockRefused) || error.framework == nullptr || !error.requested)
    return No{"no framework says so"};
  Finding finding{Confidence::Likely,
                  tr("{framework} takes {size} up front, which does not fit", error.framework->name,
                     Size{*error.requested}),
                  {citeFailure(facts)}};
  addFix(finding, fixFor(error.framework, Remedy::ResizeUpFrontBlock, facts));
  return finding;
}

Answer rules::heldUpFrontBlock(const Shortage& shortage) {
  const Facts& facts = shortage.facts;
  if (facts.holders.empty()) return No{"no holder is known"};
  const Holder& block = facts.holders.front();
  const Framework* framework = upFrontFrameworkIn(block.stack);
  const bool isCache = framework != nullptr && framework->upFront == Framework::UpFront::Cache;
  if (isCache && block.category != Category::KvCache) return No{"the largest holder is no cache"};
  if (!isCache && (block.isTensor || block.count != 1 || !isEarly(block, facts)))
    return No{"the largest holder is not one early block"};
  if (!isCache && block.shape) return No{"the block is an array, whose size the job chose"};
  if (framework != nullptr && framework->upFront == Framework::UpFront::FixedSize &&
      !framework->isUpFrontCall(block.stack))
    return No{"the framework did not take the block as it started"};
  if (framework != nullptr && framework == facts.error().framework &&
      facts.error().is(ErrorKind::OwnLimit))
    return No{"the block is the pool that was full"};
  const auto percent = defaultShare(block.bytes, shortage);
  const bool starvesAnother =
      shortage.failure.isTensorRefusal ||
      (framework != nullptr && framework != upFrontFrameworkIn(shortage.failure.stack));
  const bool isDefault =
      framework != nullptr &&
      (percent || starvesAnother || framework->upFront != Framework::UpFront::ShareIfAsked);
  if (block.bytes < std::max((isDefault ? kLargeDefaultBlock : kLargeBlock).of(shortage.limit()),
                             shortage.shortfall()))
    return No{"the block is too small to be the cause"};
  if (!isDefault && !percent && !starvesAnother)
    return No{"nothing shows that a default chose the block's size"};

  const Text place = placeOf(block.stack, facts);
  Finding finding = shortage.finding(
      isDefault || (percent && starvesAnother) ? Confidence::Likely : Confidence::Possible,
      tr("{framework} took {size} up front, and left too little for the rest",
         framework != nullptr ? verbatim(framework->name) : tr("a library"), Size{block.bytes}),
      {percent ? tr("The block came from {place}, and is {percent}% of the GPU.", place, *percent)
               : tr("The block came from {place}.", place),
       shortage.describe()});
  // What else the job is about to ask for is unknown, so half of what could stay does.
  const uint64_t fits =
      minusOrZero(block.bytes, minusOrZero(shortage.needed(), shortage.limit())) / 2;
  finding.fixes = {fixFor(framework, Remedy::ResizeUpFrontBlock, facts, {.bytes = fits})
                       .value_or(resizeUnknownBlock(fits, percent, facts))};
  return finding;
}

// A pool that usually grows was set to take its share at once, and tensors keep that block from
// being given back.
Answer rules::poolTookShare(const Shortage& shortage) {
  const Facts& facts = shortage.facts;
  const Framework& owner = poolOwner(facts);
  if (owner.upFront != Framework::UpFront::ShareIfAsked || shortage.failure.isTensorRefusal)
    return No{"the pool takes no share, or it refused by itself"};
  if (facts.pool.segments.empty()) return No{"the pool's blocks are not known"};
  const Segment& block = facts.pool.segments.front();
  if (!owner.isUpFrontCall(facts.pool.originOfMostIdle) && !defaultShare(block.bytes, shortage))
    return No{"its most idle block was not taken as a share"};
  const uint64_t needed =
      std::max(block.used, facts.processes[shortage.failure.process].peakTensors.value_or(0));
  if (block.bytes < needed + minusOrZero(shortage.needed(), shortage.limit()))
    return No{"a pool that grows would not leave the room that is lacking"};
  Finding finding =
      shortage.finding(Confidence::Likely,
                       tr("{framework} took {size} up front, and left too little for the rest",
                          owner.name, Size{block.bytes}),
                       {shortage.describe()});
  addFix(finding, fixFor(&owner, Remedy::ResizeUpFrontBlock, facts));
  return finding;
}

// A framework's message may say how much of its process is not its own.
Answer rules::secondFramework(const Shortage& shortage) {
  const uint64_t bytes = shortage.memory.direct.value_or(0);
  if (shortage.knowsHolders() ||
      bytes < std::max(kLargestContextAndLibraries, kSecondFramework.of(shortage.total)))
    return No{"the holders are known, or little lies outside the pool"};
  Texts names;
  for (const Framework* framework : frameworks()) {
    if (framework->upFront == Framework::UpFront::ShareByDefault)
      names.push_back(verbatim(framework->name));
  }
  Finding finding = shortage.finding(
      Confidence::Likely, tr("something else in the same process holds {size}", Size{bytes}),
      {shortage.describe(), tr("Some frameworks take most of the GPU at their first call, even if "
                               "they only load data: {frameworks}.",
                               join(names, Separator::Comma))});
  Fix fix{tr("Have them take memory only as they need it.")};
  for (const Framework* framework : frameworks()) {
    if (framework->upFront != Framework::UpFront::ShareByDefault) continue;
    if (auto own = fixFor(framework, Remedy::ResizeUpFrontBlock, shortage.facts))
      fix.change.environment.merge(own->change.environment);
  }
  finding.fixes = {fix};
  return finding;
}

// cuDNN and cuBLAS start after the framework has taken its block, and need memory outside it.
Answer rules::blockStarvesLibrary(const Facts& facts) {
  const bool couldNotStart =
      libraryGaveUp(facts) ||
      (bareCublasStatus(facts) && failedWith(facts, {"_NOT_INITIALIZED", "_ALLOC_FAILED"}));
  const auto used = frameworksInUse(facts);
  const auto owner =
      std::ranges::find(used, Framework::UpFront::ShareByDefault, &Framework::upFront);
  if (!couldNotStart || owner == used.end())
    return No{"no library failed to start beside a framework that takes a block up front"};
  return Finding{
      Confidence::Possible,
      tr("a library could not start, most often because {framework} takes most of the GPU up front",
         (*owner)->name),
      {citeFailure(facts)},
      {*fixFor(*owner, Remedy::ResizeUpFrontBlock, facts)}};
}

Answer rules::mayBeSecondFramework(const Shortage& shortage) {
  return suspectIf(!shortage.knowsHolders() && !shortage.memory.otherProcesses &&
                       shortage.neighbours >= kSecondFramework.of(shortage.total) / 2,
                   "it is known what lies outside the pool, or that is little");
}

}  // namespace cuwhy
