#include "commands/commands.h"

#include <sys/ioctl.h>

#include <filesystem>

#include "base/diagnostics.h"
#include "base/input_error.h"
#include "base/progress.h"
#include "commands/output_file.h"
#include "commands/run_report.h"
#include "common/settings.h"
#include "diff/diff_report.h"
#include "doctor/doctor.h"
#include "doctor/doctor_report.h"
#include "errors/pasted.h"
#include "export/perfetto_trace.h"
#include "export/reproducer.h"
#include "export/torch_snapshot.h"
#include "fit/fit_report.h"
#include "fix/fix_report.h"
#include "frameworks/frameworks.h"
#include "replay/gather.h"
#include "report/html_report.h"
#include "report/json_report.h"
#include "report/report.h"
#include "report/terminal.h"

namespace cuwhy {
namespace {

void print(const std::string& text) { std::fwrite(text.data(), 1, text.size(), stdout); }

std::string forTerminal(const Document& document) {
  return terminalText(document, TerminalStyle::of(STDOUT_FILENO));
}

bool isText(const std::string& input) {
  std::error_code error;
  return input == "-" ||
         (std::filesystem::exists(input, error) && !std::filesystem::is_directory(input, error));
}

bool hasInputWaiting() {
  int bytes = 0;
  return isatty(STDIN_FILENO) == 0 && ioctl(STDIN_FILENO, FIONREAD, &bytes) == 0 && bytes > 0;
}

// Empty for a pasted text.
std::optional<Dump> findDump(const std::string& input) {
  if (isText(input)) return std::nullopt;
  try {
    Dump dump = openDump(input);
    if (input.empty() && hasInputWaiting())
      complain(tr("this is the latest run; to explain standard input, write: cuwhy explain -"));
    return dump;
  } catch (const InputError&) {
    if (input.empty() && hasInputWaiting()) return std::nullopt;
    throw;
  }
}

void printAnswer(const Options& options, const Json& json, const Document& document) {
  print(options.isJson ? jsonText(json, 2) + "\n" : forTerminal(document));
}

// The GPUs that --card and --gpus name.
TargetGpu namedGpu(const Options& options) {
  TargetGpu gpu = gpuNamed(options.card.value_or(options.fit.card));
  gpu.count = options.gpus.value_or(gpu.count);
  return gpu;
}

int search(const Options& options) {
  const Search found =
      searchLargest(options.fit, namedGpu(options), *options.search, options.command);
  if (found.failedAt) std::fputs(found.shown.output.c_str(), stderr);
  printAnswer(options, searchJson(found), searchReport(found));
  if (found.failedAt) return kUnusableInput;
  return found.largest ? 0 : kDoesNotFit;
}

Facts factsToCompare(const std::string& input) {
  if (isText(input))
    throw InputError(tr("{path} is a file, and only recorded runs can be compared", input));
  const Dump dump = openDump(input);
  const Progress progress(tr("reading"));
  Symbols symbols(dump);
  Facts facts = gatherFacts(dump, symbols);
  if (!facts.memory)
    throw InputError(
        tr("the job in {folder} used no GPU memory, so there is nothing to compare", dump.folder));
  return facts;
}

void explainRegion(const Options& options) {
  const Dump dump = openDump(options.input);
  Symbols symbols(dump);
  const Facts facts = gatherFacts(dump, symbols, options.region);
  printAnswer(options, jsonOfRegion(facts), regionReport(facts));
}

}  // namespace

int diff(const Options& options) {
  if (!options.mostGrowth.empty()) parseGrowth(options.mostGrowth, 0);
  std::optional<OutputFile> page;
  if (!options.output.empty()) page.emplace(options.output, kHtmlStart);
  const Facts first = factsToCompare(options.input);
  const Facts second = factsToCompare(options.secondInput);
  Comparison comparison{first, second};
  if (!options.mostGrowth.empty())
    comparison.mostGrowth = parseGrowth(options.mostGrowth, bytesCompared(first));
  if (page) page->finish(plainPage(diffReport(comparison, 200)));
  if (options.output != "-") printAnswer(options, diffJson(comparison), diffReport(comparison, 10));
  return comparison.hasGrownTooMuch() ? kDoesNotFit : 0;
}

void explain(const Options& options) {
  if (!options.region.empty()) return explainRegion(options);
  std::optional<OutputFile> page;
  if (!options.output.empty()) page.emplace(options.output, kHtmlStart);
  Facts facts;
  std::vector<ProcessView> views;
  if (const auto dump = findDump(options.input)) {
    const Progress progress(tr("reading"));
    Symbols symbols(*dump);
    facts = gatherFacts(*dump, symbols);
    if (page) views = viewProcesses(*dump, facts, symbols, kHtmlProcesses, kHtmlSamples);
  } else {
    facts = readPastedFacts(options.input.empty() ? "-" : options.input, options.encoding,
                            allMessages());
  }
  const Verdict verdict = judge(facts);
  if (page) page->finish(htmlReport(facts, verdict, views));
  if (options.output == "-") return;
  print(options.isJson
            ? jsonReport(facts, verdict)
            : forTerminal(reportOf(facts, verdict, page ? Detail::Brief : Detail::Full)));
}

void listCalls(const Options& options) {
  for (const Text& gap : writeCallLog(openDump(options.input), options.log, stdout)) complain(gap);
}

void reproduce(const Options& options) {
  const Dump dump = openDump(options.input);
  Symbols symbols(dump);
  const std::string program = writeReproducer(gatherFacts(dump, symbols));
  OutputFile(options.output, "//   nvcc repro.cpp").finish(program);
}

void exportRun(const Options& options) {
  Dump dump = openDump(options.input);
  const bool isTrace = options.format == "perfetto";
  OutputFile file(options.output, isTrace ? kPerfettoStart : kSnapshotMark);
  const Progress progress(tr("exporting"));
  Symbols symbols(dump);
  Facts facts = gatherFacts(dump, symbols);
  if (options.rank) {
    dump.processStems.clear();
    for (const ProcessFacts& process : facts.processes) {
      if (process.rank == options.rank && !process.stem.empty())
        dump.processStems.push_back(process.stem);
    }
    if (dump.processStems.empty())
      throw InputError(tr("{folder} has no rank {rank}", dump.folder, *options.rank));
    facts = gatherFacts(dump, symbols);
  }
  if (!facts.memory)
    throw InputError(
        tr("the job in {folder} used no GPU memory, so there is nothing to export", dump.folder));
  if (isTrace) writePerfettoTrace(facts, symbols, file.stream());
  file.finish(isTrace ? "" : torchSnapshot(facts, symbols));
}

void examine(const Options& options) {
  const MachineReport machine = examineMachine(options.python);
  print(options.isJson ? jsonText(doctorJson(machine), 2) + "\n"
                       : forTerminal(doctorDocument(machine)));
}

int run(const Options& options) {
  JobSpec spec{options.run, options.command};
  const std::string quiet = environmentValue(kQuietVariable);
  if (!quiet.empty() && quiet != "0") spec.options.isQuiet = true;
  const auto report = [&](const Dump& dump, const Facts& facts, const LauncherRecord& record) {
    printRunReport(dump, facts, record, options.run);
  };
  return runJob(spec, {.report = spec.options.isQuiet ? Reporter() : report});
}

int fit(const Options& options) {
  if (options.search) return search(options);
  const TargetGpu gpu = namedGpu(options);
  FitOptions settings = gpu.appliedTo(options.fit);
  if (!options.card) settings.sizedFor.reset();
  const auto [facts, estimate, output] = fitJob(settings, options.command);
  printAnswer(options, fitJson(facts, estimate), fitReport(facts, estimate));
  if (!estimate.range) return kUnusableInput;
  return options.card && estimate.range->safe > gpu.bytes ? kDoesNotFit : 0;
}

int fix(const Options& options) {
  TargetGpu gpu = options.card ? gpuNamed(*options.card) : findUsersGpu(options.fix.out);
  gpu.count = options.gpus.value_or(gpu.count);
  const FixResult result = findFixes(options.fix, gpu, options.command);
  if (result.failure) std::fputs(result.failure->output.c_str(), stderr);
  printAnswer(options, fixJson(result), fixReport(result));
  if (result.failure) return kUnusableInput;
  return result.fixes().empty() ? kDoesNotFit : 0;
}

}  // namespace cuwhy
