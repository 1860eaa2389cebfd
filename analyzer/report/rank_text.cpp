#include "report/rank_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "causes/phrases.h"
#include "common/size.h"

namespace cuwhy {

Lines describeRankGroups(const Facts& facts) {
  constexpr size_t kMost = 6;
  constexpr std::array kOutcomes{"failed first",  "failed on the GPU too, later",
                                 "casualty",      "failed",
                                 "still running", "succeeded"};
  const bool hasManyHosts = std::ranges::any_of(facts.processes, [&](const ProcessFacts& process) {
    return process.host != facts.processes.front().host;
  });
  size_t width = 0;
  for (const RankGroup& group : facts.ranks)
    width = std::max(width, describeRanks(group.ranks).size());

  Lines lines;
  for (const RankGroup& group : facts.ranks) {
    if (lines.size() == kMost) {
      lines.push_back("and " + countOf(facts.ranks.size() - kMost, "more group"));
      break;
    }
    std::string peak = formatSize(group.mostPeak);
    if (formatSize(group.leastPeak) != peak) peak = formatSize(group.leastPeak) + " to " + peak;
    const bool arePlural = group.outcome == RankGroup::Outcome::Casualty && group.ranks.size() > 1;
    lines.push_back(fmt::format(
        "{:<{}}  peak {}  {}{}", describeRanks(group.ranks), width, peak,
        arePlural ? "casualties" : kOutcomes[static_cast<size_t>(group.outcome)],
        !hasManyHosts ? ""
                      : ", on " + (group.hosts.size() == 1 ? group.hosts.front()
                                                           : countOf(group.hosts.size(), "host"))));
  }
  if (facts.imbalance) lines.push_back("Imbalance: " + describeImbalance(*facts.imbalance) + ".");
  return lines;
}

}  // namespace cuwhy
