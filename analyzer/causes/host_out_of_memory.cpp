// The host's RAM was refused, or a process was killed for it.
#include <csignal>

#include "causes/process_ends.h"
#include "causes/rule.h"
#include "frameworks/activity.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

// Few hosts have this much, so the size itself is suspect.
constexpr uint64_t kImplausibleRam = 1024 * kGiB;

Text summaryOfRamShortage() { return tr("the host ran out of memory (RAM, not the GPU's)"); }

Fix getMoreRam(const HostReport& host) {
  if (host.platform == Platform::Windows)
    return {tr("Close other programs, enlarge Windows's page file, or add RAM.")};
  if (host.platform == Platform::Wsl)
    return {tr("Raise memory and swap in .wslconfig. By default WSL gets half of the host's RAM.")};
  switch (host.killer) {
    case OomKiller::Scheduler:
      return {tr("Ask the scheduler for more RAM. In Slurm, that is --mem.")};
    case OomKiller::Container:
      return {
          tr("Raise the container's limit: resources.limits.memory in Kubernetes, or --memory in "
             "Docker.")};
    case OomKiller::Ray:
      return {tr("Run fewer of Ray's tasks and actors on each node, or use nodes with more RAM.")};
    default:
      return {
          tr("Give the job more RAM or swap. Check ulimit -v, and the memory limit of its "
             "container or scheduler.")};
  }
}

Fix useLessRam(const Facts& facts) {
  const HostReport& host = facts.error().host;
  const Stack stack = facts.raised ? facts.exception()->stack : Stack();
  if (host.requested >= kImplausibleRam) {
    return {tr("Check the shapes at {place}: a size like this is usually a mistake.",
               orFailedLine(placeOf(stack, facts)))};
  }
  if (host.available) return {tr("Use a smaller or more quantised model, or a shorter context.")};
  if (const auto fix = fixFor(Remedy::MapCheckpoint, facts);
      fix && isIn(Code::LoadsCheckpoint, stack))
    return *fix;
  if (activityOf(facts) == Activity::Loading) {
    return {
        tr("Load the weights in half precision, or straight onto the GPU. Each process that loads "
           "them on the host holds a copy of its own.")};
  }
  if (facts.error().is(ErrorKind::InDataLoader))
    return {tr("Lower the DataLoader's num_workers and prefetch_factor. Each worker takes RAM.")};
  if (host.killer != OomKiller::None || stack.empty()) {
    return {
        tr("Hold less in RAM: use fewer data-loader workers, read the data in parts, and look for "
           "a list or a cache that grows.")};
  }
  return {tr("Work on smaller parts at {place}, or free what the job no longer needs before it.",
             placeOf(stack, facts))};
}

Text describeRamFigures(const HostReport& host) {
  if (host.requested && host.available) {
    return tr("It needed {request} of RAM, and {available} was available.", Size{*host.requested},
              Size{*host.available});
  }
  if (host.requested)
    return tr("A request for {request} of RAM was refused.", Size{*host.requested});
  if (host.used && host.total)
    return tr("{used} of the host's {total} was in use.", Size{*host.used}, Size{*host.total});
  return host.used ? tr("The process held {size} of RAM when it was killed.", Size{*host.used})
                   : Text();
}

// The counter is that of a control group, which other programs may share.
bool endedWithOwnException(const Facts& facts) {
  return facts.raised && !facts.ending.signal && !facts.error().is(ErrorKind::ChildEnded) &&
         !facts.error().is(ErrorKind::PeerGone);
}

}  // namespace

Answer rules::hostOutOfMemory(const Facts& facts) {
  if (facts.ending.state != Ending::State::Failed) return No{"the job did not fail"};
  const HostReport& host = facts.error().host;
  Finding finding{.confidence = Confidence::Likely,
                  .summary = summaryOfRamShortage(),
                  .fixes = {useLessRam(facts), getMoreRam(host)}};
  if (facts.error().is(ErrorKind::HostOutOfMemory) && !facts.failure) {
    // The kernel's log may be about another program, and on Windows the page file may be at fault.
    const bool isNamed = host.killer != OomKiller::None && host.killer != OomKiller::Kernel;
    // A tiny request may have met another limit, such as that on a process's mappings.
    if ((host.requested >= kMiB || isNamed) && host.platform != Platform::Windows)
      finding.confidence = Confidence::Proven;
    finding.evidence = {citeException(facts)};
    if (Text figures = describeRamFigures(host); !figures.empty())
      finding.evidence.push_back(std::move(figures));
    if (host.requested)
      finding.fixes.front().change.values["bytes"] = static_cast<double>(*host.requested);
    return finding;
  }
  if (!facts.ending.hostRanOutOfMemory) return No{"no RAM was refused, and no OOM kill counted"};
  if (failedByItselfFirst(facts) || endedWithOwnException(facts))
    return No{"a process failed by itself first"};
  finding.evidence = {
      tr("The job's control group counted an OOM kill while it ran, and the job {ended}.",
         describeEnding(facts.ending))};
  return finding;
}

Answer rules::mayBeHostOutOfMemory(const Facts& facts) {
  const ErrorReport& error = facts.error();
  const bool isUnexplainedEnd =
      error.is(ErrorKind::ChildEnded) && !error.host.signal && !error.host.exitCode;
  const bool isOfAnyMemory = error.is(ErrorKind::SaysNoMemory) && !error.is(ErrorKind::NamesGpu);
  // Where a launcher saw the job end, the kernel's count of OOM kills has settled the question.
  return suspectIf(facts.ending.hostRanOutOfMemory || facts.ending.wasLauncherKilled ||
                       error.host.signal == SIGKILL || isUnexplainedEnd || isOfAnyMemory,
                   "no process may have been killed for RAM");
}

}  // namespace cuwhy
