#include "replay/ranks.h"

#include <algorithm>
#include <csignal>

#include "common/size.h"
#include "replay/exceptions.h"

namespace cuwhy {
namespace {

using Outcome = RankGroup::Outcome;

Outcome outcomeOf(const Facts& facts, size_t index) {
  const ProcessFacts& process = facts.processes[index];
  if (facts.firstToFail == index) return Outcome::FailedFirst;
  if (process.exitCode == 0) return Outcome::Succeeded;
  if (process.hasFailedCall && facts.firstToFail) return Outcome::FailedLater;
  if (process.isRunning) return Outcome::Running;
  return facts.firstToFail ? Outcome::Casualty : Outcome::Failed;
}

// A rank may have several processes: a wrapper, a restart, a worker.
std::map<int, RankGroup> describeRanks(const Facts& facts) {
  std::map<int, RankGroup> ranks;
  for (size_t index = 0; index < facts.processes.size(); ++index) {
    const ProcessFacts& process = facts.processes[index];
    if (!process.rank) continue;
    RankGroup& rank = ranks[*process.rank];
    rank.ranks = {*process.rank};
    addOnce(rank.hosts, process.host);
    rank.outcome = std::min(rank.outcome, outcomeOf(facts, index));
    rank.leastPeak = rank.mostPeak = std::max(rank.mostPeak, process.peak.value_or(0));
  }
  return ranks;
}

std::optional<size_t> findFirstToTimeOut(const std::vector<ProcessFacts>& processes) {
  std::optional<size_t> first;
  for (size_t index = 0; index < processes.size(); ++index) {
    const auto& exception = processes[index].exception;
    if (exception && exception->report.is(ErrorKind::CollectiveTimeout) &&
        (!first || exception->time < processes[*first].exception->time))
      first = index;
  }
  return first;
}

}  // namespace

std::optional<size_t> findFirstToEnd(const std::vector<ProcessFacts>& processes) {
  enum Kind : uint8_t { kByItself, kVanished, kOfAnother };
  std::vector<std::tuple<Kind, uint64_t, size_t>> ends;
  for (size_t index = 0; index < processes.size(); ++index) {
    const ProcessFacts& process = processes[index];
    // A program that only started the others ends because they did.
    if (!process.isRecorded && !process.rank) continue;
    if (process.exception) {
      // A data loader's workers are the rank's own, but any other parent ends after its child.
      const bool isOfChild = process.exception->report.is(ErrorKind::ChildEnded) && !process.rank;
      ends.emplace_back(blamesPeer(*process.exception) || isOfChild ? kOfAnother : kByItself,
                        process.exception->time, index);
    } else if (process.diedOfSignal || process.exitCode.value_or(0) != 0) {
      ends.emplace_back(process.diedOfSignal ? kVanished : kByItself, process.endTime, index);
    }
  }
  // The launcher stops the other ranks after a time-out, so their ends say nothing.
  if (const auto waiter = findFirstToTimeOut(processes)) {
    const uint64_t timedOut = processes[*waiter].exception->time;
    std::erase_if(ends, [&](const auto& end) {
      const auto [kind, time, index] = end;
      return kind == kOfAnother || (!processes[index].exception && (time == 0 || time > timedOut));
    });
    if (ends.empty()) return waiter;
  }
  std::ranges::sort(ends);
  if (ends.empty()) return std::nullopt;
  const auto [kind, time, index] = ends.front();
  // Those that the job's launcher then stops vanish too, and only their own launchers know when.
  const bool isOneOfMany =
      kind == kVanished && time == 0 && ends.size() > 1 && std::get<0>(ends[1]) == kVanished;
  // A scheduler stops all ranks at once, and which of them is quickest says nothing.
  constexpr uint64_t kAtOnce = 1'000'000'000;
  const bool areStoppedTogether = ends.size() > 1 && processes[index].signal == SIGTERM &&
                                  processes[std::get<2>(ends[1])].signal == SIGTERM &&
                                  std::get<1>(ends[1]) - time < kAtOnce;
  return isOneOfMany || areStoppedTogether ? std::nullopt : std::optional(index);
}

std::vector<RankGroup> groupRanks(const Facts& facts) {
  const auto ranks = describeRanks(facts);
  std::vector<RankGroup> groups;
  if (ranks.size() < 2) return groups;
  for (const auto& entry : ranks) {
    const RankGroup& rank = entry.second;
    const auto alike = std::ranges::find_if(groups, [&](const RankGroup& group) {
      const uint64_t most = std::max(group.mostPeak, rank.mostPeak);
      return group.outcome == rank.outcome &&
             most - std::min(group.leastPeak, rank.leastPeak) <= most / 10;
    });
    if (alike == groups.end()) {
      groups.push_back(rank);
      continue;
    }
    alike->ranks.push_back(entry.first);
    for (const std::string& host : rank.hosts) addOnce(alike->hosts, host);
    alike->leastPeak = std::min(alike->leastPeak, rank.leastPeak);
    alike->mostPeak = std::max(alike->mostPeak, rank.mostPeak);
  }
  std::ranges::stable_sort(groups, {}, &RankGroup::outcome);
  return groups;
}

std::optional<Imbalance> findImbalance(const std::vector<RankGroup>& groups) {
  if (groups.size() < 2) return std::nullopt;
  const RankGroup& top = *std::ranges::max_element(groups, {}, &RankGroup::mostPeak);
  std::vector<uint64_t> others;
  for (const RankGroup& group : groups) {
    if (&group != &top) others.insert(others.end(), group.ranks.size(), group.mostPeak);
  }
  std::ranges::sort(others);
  const uint64_t usual = others[others.size() / 2];
  if (top.mostPeak < usual + std::max(usual / 4, 32 * kMiB)) return std::nullopt;
  return Imbalance{top.ranks, top.mostPeak, usual};
}

}  // namespace cuwhy
