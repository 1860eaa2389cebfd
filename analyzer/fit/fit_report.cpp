#include "fit/fit_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/display.h"
#include "common/size.h"
#include "facts/cards.h"
#include "frameworks/frameworks.h"
#include "report/json_report.h"
#include "report/report.h"
#include "report/rows.h"

namespace cuwhy {
namespace {

enum class Fit : uint8_t { Yes, Slowly, Unknown, No };

Fit fitOn(const Card& card, const Estimate& estimate) {
  if (!estimate.range) return Fit::Unknown;
  const Range range = rangeOf(estimate.measured, card);
  if (card.bytes < range.safe) return Fit::No;
  if (estimate.isLowerBound) return Fit::Unknown;
  return card.bytes < range.most ? Fit::Slowly : Fit::Yes;
}

Json fitsJson(Fit fit) {
  return fit == Fit::Yes || fit == Fit::No ? Json(fit == Fit::Yes) : Json();
}

std::vector<Card> cardsBySize() {
  std::vector<Card> cards(kCards.begin(), kCards.end());
  std::ranges::stable_sort(cards, {}, &Card::bytes);
  return cards;
}

Rows cardRows(const Estimate& estimate) {
  std::map<Fit, std::vector<std::string>> names;
  for (const Card& card : cardsBySize()) {
    names[fitOn(card, estimate)].push_back(fmt::format(
        "{} {:.0f}G", card.name, static_cast<double>(card.bytes + card.reserveBytes) / kGiB));
  }
  Texts lines;
  for (const auto& [fit, list] : names) {
    const Text cards = joinNames(list);
    lines.push_back(fit == Fit::Yes       ? tr("Fits: {cards}", cards)
                    : fit == Fit::Slowly  ? tr("May fit, with slower convolutions: {cards}", cards)
                    : fit == Fit::Unknown ? tr("May fit: {cards}", cards)
                                          : tr("Too small: {cards}", cards));
  }
  return paragraphs(lines);
}

Rows needRows(const Facts& facts, const Estimate& estimate) {
  const Needs& measured = estimate.measured;
  const Range& range = *estimate.range;
  const uint64_t live = std::min(measured.ownTensors, measured.allocations);
  Rows rows;
  // The categories are those of the peak with no limit.
  addSizeRow(rows, live,
             measured.ownTensors == measured.peakTensors ? describeTensors(facts) : tr("tensors"));
  addSizeRow(rows, measured.allocations - live,
             measured.hasTensors
                 ? tr("gaps in {framework}'s pool, and memory outside it", poolOwner(facts).name)
                 : tr("allocations"));
  addSizeRow(rows, range.least - measured.allocations,
             tr("CUDA context and what the driver holds back, as simulated"));
  addSizeRow(rows, range.safe - range.least, tr("allowance for a real driver"));
  addSizeRow(rows, range.most - range.safe,
             tr("cuDNN's workspaces, without which convolutions are slower"));
  return rows;
}

Text describeRun(const Estimate& estimate) {
  Text until = estimate.end == FitEnd::Finished  ? tr("to the job's end")
               : estimate.end == FitEnd::Settled ? tr("until the peak had held")
                                                 : tr("until it was stopped");
  if (estimate.steps == 0) return until;
  return trn(estimate.steps, "{n} step, {untilWhen}", "{n} steps, {untilWhen}", until);
}

Text describeOneMore(const Search& search) {
  if (!search.largest) return {};
  if (*search.largest == search.byValue().back().value)
    return tr("This is the top of the range, so a larger value may fit too.");
  const Bytes more = search.oneMore();
  return more ? tr("The next value takes another {size}, and this one leaves {free}.", Size{*more},
                   Size{search.card.bytes - search.shown.estimate.range->safe})
              : Text();
}

constexpr std::array kEndNames{"finished",    "settled", "still-growing",
                               "interrupted", "hung",    "failed"};

}  // namespace

Document fitReport(const Facts& facts, const Estimate& estimate) {
  if (estimate.verdict) return reportOf(facts, *estimate.verdict, Detail::Brief);
  const Range& range = *estimate.range;
  Rows peak = facts.peak ? stackRows(facts.peak->stack, facts, 1) : Rows{};
  peak.insert(peak.begin(), Row{{tr("{size} on a GPU with room to spare", Size{range.roomy}),
                                 describePosition(facts)}});
  const std::string next = "cuwhy explain " + shellWord(dumpPath(facts)) + " --html report.html";
  const Size least{range.least};
  return {true,
          estimate.isLowerBound
              ? tr("the job needs at least {size}, maybe much more", least)
              : tr("the job needs a GPU with {least} to {most}", least, Size{range.most}),
          {estimate.isLowerBound ? tr("estimate; warning: see the caveats") : tr("estimate")},
          {{"needs", tr("Needs"), needRows(facts, estimate), {kSizeColumn}, Wrap::OnNarrowScreens},
           {"peak", tr("Peak"), peak},
           holdersSection(facts, 4, Wrap::Always),
           {"cards", tr("Cards"), cardRows(estimate)},
           {"caveats", tr("Caveats"), paragraphs(estimate.caveats)},
           {"ran", tr("Ran"), {paragraph(describeRun(estimate))}},
           {"more", tr("More"), {paragraph(verbatim(next))}, {}, Wrap::Never}}};
}

Json fitJson(const Facts& facts, const Estimate& estimate) {
  Json cards = Json::array();
  for (const Card& card : cardsBySize())
    cards.push_back(
        {{"card", card.id}, {"bytes", card.bytes}, {"fits", fitsJson(fitOn(card, estimate))}});
  const std::optional<Range>& range = estimate.range;
  Json categories = Json::object();
  for (const auto& [category, bytes] : facts.tensorBytesByCategory())
    categories[nameOf(category)] = bytes;
  return {
      {"schema", 1},
      {"simulated", true},
      {"estimate", true},
      {"peak_tensors", estimate.measured.hasTensors ? Json(estimate.measured.peakTensors) : Json()},
      {"peak_reserved", estimate.measured.peakReserved},
      {"needs", range ? Json(range->most) : Json()},
      {"allowance", range ? range->most - range->least : 0},
      {"range", range ? Json{{"low", range->least}, {"high", range->most}} : Json()},
      {"workspaces", range ? range->most - range->safe : 0},
      {"roomy", range ? Json(range->roomy) : Json()},
      {"lower_bound", estimate.isLowerBound},
      {"caveats", englishJson(estimate.caveats)},
      {"categories", categories},
      {"stack", stackJson(facts.peak ? facts.peak->stack : Stack{})},
      {"cards", cards},
      {"steps", estimate.steps},
      {"ended", kEndNames[static_cast<size_t>(estimate.end)]},
      {"verdict", estimate.verdict ? verdictJson(*estimate.verdict) : Json()},
      {"dump", facts.folder}};
}

Document searchReport(const Search& search) {
  const auto& [facts, estimate, output] = search.shown;
  Document report = fitReport(facts, estimate);
  const Text card = nameOf(search.card);
  if (search.failedAt) {
    report.tags.push_back(tr("at the value {value}", *search.failedAt));
  } else if (!search.largest) {
    report.headline = tr("even the lowest value, {value}, is too large for {card}",
                         search.tried.front().value, card);
  } else if (estimate.isLowerBound) {
    report.headline =
        tr("no value above {value} fits {card}, and {value} itself may not", *search.largest, card);
  } else {
    report.headline = tr("the largest value that fits {card} is {value}", card, *search.largest);
  }
  Rows tried;
  for (const SearchPoint& point : search.byValue()) {
    tried.push_back({{verbatim(std::to_string(point.value)),
                      point.needs ? tr("{size}", Size{*point.needs}) : tr("no figure"),
                      point.fits                       ? tr("fits")
                      : point.value == search.failedAt ? tr("failed")
                                                       : tr("too large")}});
  }
  report.sections.insert(
      report.sections.begin(),
      {{"tried", tr("Tried"), tried, {{.alignsRight = true}, {.alignsRight = true}}},
       {"next", tr("Next"), paragraphs({describeOneMore(search)})}});
  return report;
}

Json searchJson(const Search& search) {
  Json tried = Json::array();
  for (const SearchPoint& point : search.tried)
    tried.push_back({{"value", point.value}, {"needs", orNull(point.needs)}, {"fits", point.fits}});
  Json report = fitJson(search.shown.facts, search.shown.estimate);
  report["search"] = {{"largest", orNull(search.largest)},
                      {"tried", tried},
                      {"one_more", orNull(search.oneMore())}};
  return report;
}

}  // namespace cuwhy
