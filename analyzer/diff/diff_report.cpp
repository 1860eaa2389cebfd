#include "diff/diff_report.h"

#include <fmt/core.h>

#include <cmath>
#include <set>

#include "base/display.h"
#include "base/input_error.h"
#include "causes/verdict.h"
#include "dump/frame_text.h"
#include "frameworks/frameworks.h"
#include "report/json_report.h"
#include "report/report.h"
#include "report/rows.h"

namespace cuwhy {
namespace {

// Something other than memory that is not the same. Empty where a run lacks it.
struct Difference {
  const char* kind;
  std::string name;
  std::string before;
  std::string after;
};

std::string joinWords(const std::set<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : ", ") + word;
  return text;
}

// By kind and name.
std::map<std::pair<std::string_view, std::string>, std::set<std::string>> settingsOf(
    const Facts& facts) {
  std::map<std::pair<std::string_view, std::string>, std::set<std::string>> settings;
  std::string command;
  for (const std::string& word : facts.command)
    command += (command.empty() ? "" : " ") + shellWord(word);
  settings[{"arguments", ""}] = {command};
  for (const Gpu& gpu : facts.gpus) {
    settings[{"gpu", ""}].insert(gpu.name + (gpu.totalBytes != format::kUnknown
                                                 ? " (" + formatSize(gpu.totalBytes) + ")"
                                                 : ""));
  }
  for (const Library& library : facts.libraries) {
    if (!library.version.empty()) settings[{"library", library.name}].insert(library.version);
  }
  if (facts.poolOwner != nullptr) settings[{"framework", ""}] = {facts.poolOwner->name};
  // An older dump may not have it.
  if (!facts.frameworkVersion.empty()) settings[{"version", ""}] = {facts.frameworkVersion};
  for (const auto& [name, value] : facts.processes[facts.memory->process].environment) {
    if (!name.starts_with("LD_")) settings[{"variable", name}] = {value};
  }
  return settings;
}

std::vector<Difference> findDifferences(const Comparison& comparison) {
  auto before = settingsOf(comparison.first);
  auto after = settingsOf(comparison.second);
  for (const auto& [key, value] : after) before[key];
  std::vector<Difference> differences;
  for (const auto& [key, value] : before) {
    const bool isUnknown = key.first == "version" && (value.empty() || after[key].empty());
    if (value != after[key] && !isUnknown)
      differences.push_back(
          {key.first.data(), key.second, joinWords(value), joinWords(after[key])});
  }
  return differences;
}

Text signedSize(int64_t bytes) {
  return verbatim((bytes < 0 ? "-" : "+") + formatSize(static_cast<uint64_t>(std::abs(bytes))));
}

Text describeChange(const HolderChange& change) {
  if (change.category == "cached") return tr("idle in the pool");
  if (change.category == "siblings") return tr("other processes of this job");
  if (change.category == "refused") return tr("the request that was refused");
  Category category = Category::Parameter;
  while (category != Category::Activation && change.category != nameOf(category))
    category = static_cast<Category>(static_cast<int>(category) + 1);
  const auto& shape = change.isOfSecond ? change.shapeAfter : change.shapeBefore;
  const bool hasOneShape = category == Category::Activation || category == Category::Other;
  Text detail;
  if (change.before == 0 || change.after == 0) {
    detail = join({verbatim(shape && hasOneShape ? shape->text() : ""),
                   change.after == 0 ? tr("only in the first run") : Text()},
                  Separator::Phrases);
  } else {
    const bool isReshaped =
        hasOneShape && change.shapeBefore && shape && change.shapeBefore != shape;
    detail = isReshaped ? tr("from {before} to {after}", change.shapeBefore->text(), shape->text())
                        : tr("from {before} to {after}", Size{change.before}, Size{change.after});
  }
  const bool isNamed = change.name.find_first_not_of("*.") != std::string::npos;
  return join({verbatim(isNamed ? "`" + change.name + "`" : ""),
               change.isCopyOfModel ? tr("a second copy of the model") : wordFor(category), detail},
              Separator::Phrases);
}

Rows changeRows(const Comparison& comparison, size_t most) {
  Rows rows;
  int64_t rest = 0;
  for (const HolderChange& change : comparison.changes) {
    if (rows.size() == most) {
      rest += change.bytes;
      continue;
    }
    const Frame* line = leadingFrame(change.stack);
    const Facts& facts = change.isOfSecond ? comparison.second : comparison.first;
    rows.push_back({{signedSize(change.bytes),
                     join({describeChange(change), line != nullptr ? lineOf(*line, facts) : Text()},
                          Separator::Phrases)}});
  }
  if (comparison.changes.size() > most) {
    rows.push_back({{signedSize(rest), trn(comparison.changes.size() - most, "in {n} smaller group",
                                           "in {n} smaller groups")}});
  }
  return rows;
}

Row runRow(const Facts& facts) {
  const Verdict verdict = judge(facts);
  return {{verbatim(formatSize(bytesCompared(facts))), verbatim(dumpPath(facts)),
           join({facts.failure ? tr("at its failure ({cause})", idOf(verdict.cause))
                               : tr("at the peak"),
                 describePosition(facts)},
                Separator::Phrases)}};
}

Rows differenceRows(const Comparison& comparison) {
  const std::map<std::string_view, Text> kinds{{"arguments", tr("command")},
                                               {"gpu", verbatim("GPU")},
                                               {"framework", tr("framework")},
                                               {"version", tr("its version")}};
  Rows rows;
  for (const auto& [kind, name, before, after] : findDifferences(comparison)) {
    const auto orNone = [](const std::string& value) {
      return value.empty() ? tr("none") : verbatim(value);
    };
    rows.push_back({{name.empty() ? kinds.at(kind) : verbatim(name),
                     tr("from {before} to {after}", orNone(before), orNone(after))}});
  }
  return rows;
}

Texts findLimits(const Comparison& comparison) {
  const auto& [first, second, changes, mostGrowth] = comparison;
  Texts limits;
  if (first.coverage.tensors != second.coverage.tensors || first.poolOwner != second.poolOwner)
    limits.push_back(
        tr("The runs do not have the same framework's tensors, so few holders match. The totals "
           "still compare."));
  if (first.failure || second.failure)
    limits.push_back(tr("A run that failed might have gone on to take more."));
  if (first.isSimulated() != second.isSimulated())
    limits.push_back(tr("Only one of the runs was simulated."));
  for (const Facts* facts : {&first, &second}) {
    for (const Text& gap : facts->gaps)
      limits.push_back(tr("{dump}: {finding}", dumpPath(*facts), gap));
  }
  return limits;
}

Json runJson(const Facts& facts) {
  return {{"dump", facts.folder},
          {"bytes", bytesCompared(facts)},
          {"at", facts.failure ? "failure" : "peak"},
          {"simulated", facts.isSimulated()},
          {"verdict", verdictJson(judge(facts))}};
}

}  // namespace

uint64_t parseGrowth(const std::string& text, uint64_t firstBytes) {
  if (!text.ends_with('%')) {
    uint64_t bytes = 0;
    if (text != "0") parseOption("--max-growth", [&] { bytes = parseSize(text); });
    return bytes;
  }
  char* end = nullptr;
  const double percent = std::strtod(text.c_str(), &end);
  if (end == text.c_str() || end != &text.back() || !std::isfinite(percent) || percent < 0)
    throw InputError(tr("--max-growth: '{value}' is neither a percentage nor a size", text));
  return static_cast<uint64_t>(std::min(static_cast<double>(firstBytes) * percent / 100, 0x1p62));
}

Document diffReport(const Comparison& comparison, size_t mostChanges) {
  const int64_t growth = comparison.growth();
  const Size size{static_cast<uint64_t>(std::abs(growth))};
  const uint64_t base = bytesCompared(comparison.first);
  Document document{comparison.first.isSimulated() || comparison.second.isSimulated(),
                    growth == 0  ? tr("the two runs take the same")
                    : growth > 0 ? tr("the second run takes {size} more", size)
                                 : tr("the second run takes {size} less", size)};
  if (growth != 0 && base != 0)
    document.tags.push_back(verbatim(
        fmt::format("{:+.1f}%", 100 * static_cast<double>(growth) / static_cast<double>(base))));
  if (comparison.hasGrownTooMuch())
    document.tags.push_back(tr("over the {size} that is allowed", Size{*comparison.mostGrowth}));
  const Verdict verdict = judge(comparison.second);
  Texts findings{verdict.cause != Cause::None
                     ? tr("{dump}: {finding}", dumpPath(comparison.second), verdict.summary)
                     : Text()};
  for (const Warning& warning : verdict.warnings) findings.push_back(warning.text);
  document.sections = {{"changes",
                        tr("Changes"),
                        changeRows(comparison, mostChanges),
                        {{.width = 9, .alignsRight = true}}},
                       {"runs",
                        tr("Runs"),
                        {runRow(comparison.first), runRow(comparison.second)},
                        {{.width = 9, .alignsRight = true}}},
                       {"differences", tr("Set-up"), differenceRows(comparison), {Column{}}},
                       {"verdict", tr("Verdict"), paragraphs(findings)},
                       {"notes", tr("Notes"), paragraphs(findLimits(comparison))}};
  return document;
}

Json diffJson(const Comparison& comparison) {
  Json changes = Json::array();
  for (const HolderChange& change : comparison.changes) {
    changes.push_back({{"name", textOrNull(change.name)},
                       {"category", change.category},
                       {"bytes", change.bytes},
                       {"before", change.before},
                       {"after", change.after},
                       {"text", englishJson({describeChange(change)}).front()},
                       {"stack", stackJson(change.stack)}});
  }
  Json differences = Json::array();
  for (const auto& [kind, name, before, after] : findDifferences(comparison))
    differences.push_back({{"kind", kind},
                           {"name", textOrNull(name)},
                           {"before", textOrNull(before)},
                           {"after", textOrNull(after)}});
  return {{"schema", 1},
          {"bytes", comparison.growth()},
          {"changes", changes},
          {"differences", differences},
          {"runs", {runJson(comparison.first), runJson(comparison.second)}},
          {"too_much", comparison.mostGrowth ? Json(comparison.hasGrownTooMuch()) : Json()},
          {"notes", englishJson(findLimits(comparison))}};
}

}  // namespace cuwhy
