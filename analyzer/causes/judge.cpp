// Tries every rule, and makes a verdict of their findings as rules.def describes.
#include <fmt/core.h>

#include "base/diagnostics.h"
#include "causes/advice.h"
#include "causes/doubts.h"
#include "causes/no_device.h"
#include "causes/rule.h"

namespace cuwhy {
namespace {

enum class Role : uint8_t { Specific, Fallback, Suspicion, Doubt };

struct Result {
  Role role;
  Finding finding;
};

Answer tryRule(Answer (*rule)(const Facts&), const Facts& facts,
               const std::optional<Shortage>& /*shortage*/) {
  return rule(facts);
}

Answer tryRule(Answer (*rule)(const Shortage&), const Facts& /*facts*/,
               const std::optional<Shortage>& shortage) {
  return shortage ? rule(*shortage) : No{"no shortage of GPU memory ended the job"};
}

std::vector<Result> tryAllRules(const Facts& facts, const std::optional<Shortage>& shortage) {
  std::vector<Result> results;
  const auto keep = [&](const char* name, Answer answer, Cause cause, Role role) {
    if (const No* no = std::get_if<No>(&answer)) {
      trace(fmt::format("rule {}: no: {}", name, no->reason));
      return;
    }
    Finding& finding =
        results.emplace_back(Result{role, std::get<Finding>(std::move(answer))}).finding;
    finding.cause = cause;
    trace(fmt::format("rule {}: yes: {}, {}", name, idOf(cause), nameOf(finding.confidence)));
  };
#define RULE(function, input, cause, role) \
  keep(#function, tryRule(rules::function, facts, shortage), Cause::cause, Role::role);
#include "causes/rules.def"
  return results;
}

bool rulesOut(Cause proven, Cause other) {
  using enum Cause;
#define RULES_OUT(cause, ...) \
  if (proven == (cause) && std::ranges::count(std::array{__VA_ARGS__}, other) != 0) return true;
#include "causes/rules.def"
  return proven == other;
}

bool hasRival(const std::vector<Result>& results, Cause cause) {
  return std::ranges::any_of(results, [&](const Result& other) {
    return other.role == Role::Specific && other.finding.cause != Cause::None &&
           !rulesOut(cause, other.finding.cause);
  });
}

void addEvidenceAgainst(Role role, const std::vector<Result>& results, Finding& chosen) {
  for (const auto& [otherRole, other] : results) {
    if (otherRole != role || other.evidence.empty()) continue;
    chosen.confidence = std::max(chosen.confidence, other.confidence);
    std::ranges::copy(other.evidence, std::back_inserter(chosen.evidence));
  }
}

void addAlternatives(std::vector<Result> results, Verdict& verdict) {
  constexpr size_t kMostAlternatives = 3;
  if (verdict.confidence == Confidence::Proven) return;
  const bool isOpen = verdict.confidence == Confidence::Possible;
  const bool isFallback = results.front().role == Role::Fallback;
  std::stable_partition(results.begin(), results.end(),
                        [](const Result& each) { return each.role == Role::Doubt; });
  for (const auto& [role, other] : results) {
    // Neither a success nor the rule that always fits names a cause.
    const bool namesNone =
        other.cause == Cause::None || (role == Role::Fallback && other.cause == Cause::Unknown);
    const bool counts = role == Role::Specific || role == Role::Doubt || isOpen ||
                        (role == Role::Suspicion && isFallback);
    if (counts && !namesNone && other.cause != verdict.cause &&
        verdict.alternatives.size() < kMostAlternatives &&
        std::ranges::count(verdict.alternatives, other.cause, &Finding::cause) == 0)
      verdict.alternatives.push_back(other);
  }
}

}  // namespace

Verdict judge(const Facts& facts) {
  const auto shortage = findShortage(facts);
  const std::vector<Result> results = tryAllRules(facts, shortage);
  Verdict verdict{results.front().finding};
  if (hasRival(results, verdict.cause))
    verdict.confidence = std::max(verdict.confidence, Confidence::Likely);
  if (results.front().role == Role::Fallback) addEvidenceAgainst(Role::Suspicion, results, verdict);
  if (shortage && verdict.showsMemory) {
    if (shortage->isCap && verdict.cause != Cause::CapReached)
      verdict.fixes.push_back(raiseTheCap(*shortage));
    explainRefusal(*shortage, verdict);
  }
  if (verdict.cause != Cause::Killed) addEvidenceAgainst(Role::Doubt, results, verdict);
  addDoubts(facts, verdict);
  addLimitsOfWords(facts, verdict);
  addAlternatives(results, verdict);

  const bool isOneOfMany = !facts.ranks.empty() || !facts.coverage.run;
  if (const ProcessFacts* first =
          facts.firstToFail ? &facts.processes[*facts.firstToFail] : nullptr;
      first != nullptr && ((isOneOfMany && first->rank) || !first->workerName.empty())) {
    verdict.summary = tr("{process} failed first: {summary}",
                         nameOfProcess(facts, *facts.firstToFail, false), verdict.summary);
  }
  if (facts.crossing) verdict.warnings.push_back({"cap-crossed", describeCrossing(facts)});
  if (auto warning = warnOfLeak(facts)) verdict.warnings.push_back(std::move(*warning));
  if (auto warning = warnOfNoGpu(facts)) verdict.warnings.push_back(std::move(*warning));
  if (facts.coverage.driver) {
    for (const Note& note : facts.unseen)
      verdict.evidence.push_back(tr("cuwhy {unseen}.", describeUnseen(note)));
  }
  verdict.showsKernels =
      verdict.cause == Cause::Unknown || verdict.cause == Cause::EarlierDeviceFault;
  verdict.showsSegments =
      verdict.cause == Cause::Fragmentation ||
      std::ranges::count(verdict.alternatives, Cause::Fragmentation, &Finding::cause) != 0;
  return verdict;
}

std::vector<Finding> findProblems(const Facts& facts) {
  std::vector<Finding> problems;
  for (Result& result : tryAllRules(facts, findShortage(facts))) {
    if (result.role == Role::Specific) problems.push_back(std::move(result.finding));
  }
  return problems;
}

}  // namespace cuwhy
