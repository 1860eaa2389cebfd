#include "report/report.h"

#include <algorithm>

#include "base/display.h"
#include "causes/phrases.h"
#include "common/file.h"
#include "common/size.h"
#include "dump/frame_text.h"
#include "report/rows.h"

namespace cuwhy {
namespace {

Text describeOutcome(const RankGroup& group, bool namesHosts) {
  constexpr std::array kOutcomes{
      phrase("failed first"),        phrase("failed on the GPU too, later"),
      phrase("stopped as a result"), phrase("failed"),
      phrase("still running"),       phrase("succeeded")};
  Text outcome = kOutcomes[static_cast<size_t>(group.outcome)].text();
  if (!namesHosts) return outcome;
  return group.hosts.size() == 1 ? tr("{outcome}, on {host}", outcome, group.hosts.front())
                                 : tr("{outcome}, on {count} hosts", outcome, group.hosts.size());
}

Rows rankRows(const Facts& facts) {
  constexpr size_t kMost = 6;
  const bool hasManyHosts = std::ranges::any_of(facts.processes, [&](const ProcessFacts& process) {
    return process.host != facts.processes.front().host;
  });
  Rows rows;
  for (const RankGroup& group : facts.ranks) {
    if (rows.size() == kMost) {
      rows.push_back(
          paragraph(trn(facts.ranks.size() - kMost, "and {n} more group", "and {n} more groups")));
      break;
    }
    const std::string least = formatSize(group.leastPeak);
    const std::string most = formatSize(group.mostPeak);
    rows.push_back(
        {{describeRanks(group.ranks),
          least == most ? tr("peak {size}", most) : tr("peak {least} to {most}", least, most),
          describeOutcome(group, hasManyHosts)}});
  }
  if (facts.imbalance)
    rows.push_back(paragraph(tr("Imbalance: {clause}.", describeImbalance(*facts.imbalance))));
  return rows;
}

Rows regionRows(const Facts& facts) {
  constexpr size_t kMost = 12;
  Rows rows;
  for (const Region& region : facts.regions) {
    if (rows.size() == kMost) {
      rows.push_back(paragraph(tr("and {count} more", facts.regions.size() - kMost)));
      break;
    }
    rows.push_back(
        {{verbatim(formatSize(region.tensorBytes.value_or(region.bytes))), verbatim(region.name),
          region.count > 1 ? tr("the highest of {count} times", region.count) : Text()}});
  }
  return rows;
}

Rows fixRows(const Verdict& verdict) {
  Rows rows;
  for (const Fix& fix : verdict.fixes) {
    rows.push_back(paragraph(fix.text));
    for (const auto& [name, value] : fix.change.environment)
      rows.push_back(code(verbatim(name + "=" + shellWord(value))));
  }
  return rows;
}

Rows alternativeRows(const Verdict& verdict) {
  std::vector<std::string> ids;
  ids.reserve(verdict.alternatives.size());
  for (const Finding& other : verdict.alternatives) ids.emplace_back(idOf(other.cause));
  return ids.empty() ? Rows{} : paragraphs({tr("It could also be: {causes}.", joinNames(ids))});
}

Rows jobRows(const Facts& facts) {
  std::string command;
  for (const std::string& word : facts.command) command += shellWord(word) + " ";
  Texts lines{verbatim(command)};
  std::map<std::tuple<std::string, int, int>, size_t> gpus;
  for (const Gpu& gpu : facts.gpus) ++gpus[{gpu.name, gpu.major, gpu.minor}];
  for (const auto& [gpu, count] : gpus) {
    const auto& [name, major, minor] = gpu;
    lines.push_back(
        tr("on {count} x {gpu} (compute capability {major}.{minor})", count, name, major, minor));
  }
  std::vector<std::string> versions;
  for (const Library& library : facts.libraries) {
    if (!library.version.empty()) versions.push_back(library.name + " " + library.version);
  }
  if (!versions.empty()) lines.push_back(tr("with {libraries}", joinNames(versions)));
  return paragraphs(lines);
}

Text describePeak(const Facts& facts) {
  if (const auto& peak = facts.footprint) {
    const std::string size = formatCap(peak->bytes, peak->total.value_or(UINT64_MAX));
    return peak->total ? tr("peak {size} of {total} on GPU {device}", size, Size{*peak->total},
                            peak->device)
                       : tr("peak {size} on GPU {device}", size, peak->device);
  }
  if (facts.coverage.driver) return tr("peak 0 B of GPU memory");
  return facts.gaps.empty() ? tr("the job made no CUDA call") : tr("no CUDA call is on record");
}

}  // namespace

std::string dumpPath(const Facts& facts) { return shortPath(facts.folder, realPath(".")); }

Document reportOf(const Facts& facts, const Verdict& verdict, Detail detail) {
  constexpr std::array kConfidences{phrase("proven"), phrase("likely"), phrase("possible")};
  constexpr Wrap kTable = Wrap::OnNarrowScreens;
  const bool isBrief = detail == Detail::Brief;
  const size_t callers = isBrief ? 2 : 12;
  std::vector<Section> all;
  if (const auto& failure = facts.failure) {
    all.push_back({"failed", tr("Failed"), failureRows(facts, callers)});
    if (detail == Detail::Page && failure->record)
      all.push_back({"arguments", {}, argumentRows(*failure->record)});
    if (verdict.showsKernels) {
      all.push_back({"kernels", tr("Kernels"), kernelRows(*failure)});
      all.push_back({"driver", tr("Driver"), driverLogRows(*failure)});
    }
  } else if (const Exception* exception = facts.exception()) {
    all.push_back({"failed", tr("Raised"), stackRows(exception->stack, facts, callers)});
  }
  if (!isBrief || verdict.showsMemory) {
    const Text gpu = tr("GPU {device}", facts.memory ? facts.memory->device : 0);
    all.push_back({"memory", gpu, memoryRows(facts), {kSizeColumn}});
    all.push_back(holdersSection(facts, isBrief ? 4 : 12, kTable));
    all.push_back(
        {"layers", tr("Layers"), layerRows(facts, isBrief ? 2 : 6), {kSizeColumn}, kTable});
  }
  if (!isBrief) all.push_back({"regions", tr("Regions"), regionRows(facts), {kSizeColumn}, kTable});
  all.push_back({"operands", tr("Operands"), operandRows(facts), {}, kTable});
  all.push_back({"before", tr("Before"), lastSuccessRows(facts)});
  all.push_back({"ranks", tr("Ranks"), rankRows(facts), {Column{}}, kTable});
  all.push_back({"evidence", tr("Why"), paragraphs(verdict.evidence)});
  all.push_back({"fixes", tr("Fix"), fixRows(verdict)});
  all.push_back({"alternatives", tr("Or"), alternativeRows(verdict)});
  for (const Warning& warning : verdict.warnings)
    all.push_back({"warning", tr("Warning"), {paragraph(warning.text)}});
  all.push_back({"gaps", tr("Gaps"), paragraphs(facts.gaps)});
  if (detail == Detail::Page || (!isBrief && facts.coverage.run))
    all.push_back({"job", tr("Job"), jobRows(facts)});
  if (facts.coverage.driver) {
    const std::string path = shellWord(dumpPath(facts));
    const std::string next = isBrief ? "cuwhy explain " + path : "cuwhy log " + path + " --last 20";
    all.push_back({"more", tr("More"), {paragraph(verbatim(next))}, {}, Wrap::Never});
  }
  const Text confidence = kConfidences[static_cast<size_t>(verdict.confidence)].text();
  return {facts.isSimulated(), verdict.summary, {verbatim(idOf(verdict.cause)), confidence}, all};
}

Document regionReport(const Facts& facts) {
  const Region& region = facts.regions.front();
  return {facts.isSimulated(),
          region.tensorBytes
              ? tr("{region} peaked at {size} of tensors", region.name, Size{*region.tensorBytes})
              : tr("{region} peaked at {size}", region.name, Size{region.bytes}),
          {},
          {{"memory", tr("GPU {device}", region.device), memoryRows(facts), {kSizeColumn}},
           holdersSection(facts, 8, Wrap::OnNarrowScreens)}};
}

Texts successLines(const Facts& facts, const Verdict& verdict) {
  const bool isFine = verdict.cause == Cause::None;
  Texts clauses{isFine ? describePeak(facts) : verdict.summary};
  if (const uint64_t count = survivedCount(facts))
    clauses.push_back(trn(count, "got past {n} failed call", "got past {n} failed calls"));
  if (isFine && !facts.unseen.empty()) clauses.push_back(describeUnseen(facts.unseen.front()));
  if (facts.cap) clauses.push_back(tr("cap {size}", Size{facts.cap->bytes}));
  if (facts.imbalance) clauses.push_back(describeImbalance(*facts.imbalance));
  clauses.push_back(tr("dump: {path}", dumpPath(facts)));

  Texts lines{join(clauses, Separator::Semicolon)};
  for (const Warning& warning : verdict.warnings)
    lines.push_back(tr("warning: {sentences}", warning.text));
  const Texts& gaps = isFine && facts.losses.isDamaged ? facts.gaps : facts.urgentGaps;
  lines.insert(lines.end(), gaps.begin(), gaps.end());
  for (Text& line : lines) line = fromCuwhy(line, facts.isSimulated());
  return lines;
}

Text otherRankLine(const Facts& facts) {
  const std::string path = shellWord(dumpPath(facts));
  return fromCuwhy(facts.firstToFail
                       ? tr("{process} failed first; see: cuwhy explain {path}",
                            nameOfProcess(facts, *facts.firstToFail, false), path)
                       : tr("another rank reports on the job; see: cuwhy explain {path}", path),
                   facts.isSimulated());
}

}  // namespace cuwhy
