#include "commands/parser.h"

#include "base/display.h"
#include "base/input_error.h"
#include "base/language.h"
#include "commands/completion.h"
#include "commands/parser_text.h"
#include "common/settings.h"
#include "facts/cards.h"
#include "simulator/variables.h"

namespace cuwhy {
namespace {

CLI::Option* addOption(CLI::App& command, const char* name, auto& value, const char* form,
                       const Text& help) {
  return command.add_option(name, value, render(help))->type_name(form);
}

CLI::Option* addRepeatable(CLI::App& command, const char* name, auto& values, const char* form,
                           const Text& help) {
  return addOption(command, name, values, form, help)->allow_extra_args(false);
}

CLI::Option* addFlag(CLI::App& command, const char* name, bool& value, const Text& help) {
  return command.add_flag(name, value, render(help));
}

void addDump(CLI::App& command, std::string& dump) {
  addOption(command, "DUMP", dump, "",
            tr("A run's folder, or a folder of runs (default: the latest run)"));
}

void addOut(CLI::App& command, std::string& out) {
  addOption(command, "--out", out, "DIR", tr("Where runs are kept (default: cuwhy-runs)"))
      ->envname(kOutVariable);
}

std::string notEmpty(const std::string& text) {
  return text.empty() ? render(tr("it is empty")) : "";
}

std::string isCount(const std::string& text) {
  return text.find_first_not_of("0123456789") == std::string::npos
             ? ""
             : render(tr("'{value}' is not a count", text));
}

std::vector<std::string> cardIds() {
  std::vector<std::string> ids(kCards.size());
  std::ranges::transform(kCards, ids.begin(),
                         [](const Card& card) { return std::string(card.id); });
  return ids;
}

const std::vector<std::string> kFormats{"perfetto", "torch-snapshot"};
const std::vector<std::string> kShells{"bash", "zsh", "fish"};

Choices choices() {
  return {{"--lang", {"zh", "en"}}, {"--cap-mode", {"deny", "warn"}}, {"--simulate", cardIds()},
          {"--card", cardIds()},    {"--format", kFormats},           {"completion", kShells}};
}

// A command line, and what it does if that needs saying.
struct Example {
  std::string command;
  Text note;
};

std::string list(const std::vector<Example>& examples, size_t noteColumn = 0) {
  std::string lines;
  for (const auto& [command, note] : examples)
    lines += "\n  " + (note.empty() ? command : padded(command, noteColumn) + render(note));
  return lines.substr(1);
}

// scanArguments reads its value.
void addLanguage(CLI::App& command) {
  command.add_option("--lang")
      ->description(render(tr("The language of cuwhy's own words (default: the locale's)")))
      ->type_name("zh|en")
      ->take_last();
}

CLI::App& addCommand(CLI::App& app, const char* name, const Text& help, const std::string& footer,
                     std::function<void()> action) {
  CLI::App& command =
      *app.add_subcommand(name, render(help))->footer(footer)->callback(std::move(action));
  command.get_option("--help")->group(app.get_help_ptr()->get_group());
  addLanguage(command);
  return command;
}

void requireJob(const char* name, const Options& options) {
  if (options.command.empty())
    throw InputError(tr("{command} needs a command, as in: cuwhy {command} python train.py", name));
}

void addSimulator(CLI::App& run, Options& options) {
  SimulationOptions& simulation = options.run.simulation;
  run.option_defaults()->group(render(tr("Simulator")));
  CLI::Option* simulate = addOption(run, "--simulate", simulation.gpu, "SIZE[xCOUNT]",
                                    tr("Use no GPU, but a simulated one: 8G, 8Gx2, h100x2"));
  for (CLI::Option* option :
       {addFlag(run, "--allow-writes", options.run.allowsWrites,
                tr("Let the simulated job change your files")),
        addFlag(run, "--allow-network", options.run.allowsNetwork,
                tr("Let the simulated job reach other machines, and the Hub")),
        addFlag(run, "--sim-strict", simulation.isStrict,
                tr("GEMMs fail on stray operands, and in a broken installation")),
        addOption(run, "--sim-seed", simulation.seed, "N",
                  tr("Vary what differs between real drivers"))})
    option->needs(simulate);
  run.option_defaults()->take_all();
  for (CLI::Option* option :
       {addRepeatable(run, "--sim-driver", simulation.traits, "KEY=VALUE",
                      tr("Set reserve, floor, context, growth, page, nccl or nvml")),
        addRepeatable(run, "--sim-neighbour", simulation.neighbours, "NAME=SIZE[@GPU]",
                      tr("Another process on the GPU")),
        addRepeatable(run, "--sim-fault", simulation.faults, "CALL=STATUS[@N]",
                      tr("Make a call fail, or only its Nth use")),
        addRepeatable(run, "--sim-version", simulation.versions, "LIBRARY=VERSION",
                      tr("Of driver, cudart, cublas or cublasLt")),
        addRepeatable(run, "--sim-real", simulation.realLibraries, "LIBRARY",
                      tr("Load NVIDIA's own cudart, cublas, cublasLt or nccl"))})
    option->needs(simulate);
}

void addRun(CLI::App& app, Options& options, int& exitCode) {
  CLI::App& command =
      addCommand(app, "run", tr("Run a command, record its GPU calls, and say why it fails"),
                 render(tr("The command follows the options:")) + "\n" +
                     list({{"cuwhy run python train.py"},
                           {"cuwhy run --cap 8G python train.py"},
                           {"cuwhy run --simulate 8G -- python train.py --batch 64"}}),
                 [&] {
                   requireJob("run", options);
                   if (options.isCapModeTyped && !options.run.cap.isSet())
                     throw InputError(tr("--cap-mode needs --cap"));
                   options.run.isSimulated = app.get_subcommand("run")->count("--simulate") != 0;
                   exitCode = run(options);
                 });
  command.option_defaults()->take_last();
  addOut(command, options.run.out);
  addOption(command, "--run-id", options.run.runId, "ID",
            tr("Launchers with the same id share one run"))
      ->envname(kRunIdVariable);
  addOption(command, "--max-log", options.run.maxLog, "SIZE|unlimited",
            tr("The bound on each process's files (default: 64M)"))
      ->envname(kMaxLogVariable);
  addFlag(command, "-q,--quiet", options.run.isQuiet, tr("Print no report"));
  addFlag(command, "--ray", options.run.reachesRayWorkers,
          tr("Record the job's workers in a Ray cluster too"));

  CapOptions& cap = options.run.cap;
  command.option_defaults()->group(render(tr("Cap")));
  addOption(command, "--cap", cap.size, "SIZE",
            tr("The most that the job may use of each GPU: 8G, 50%, 0=8G,1=4G"))
      ->check(notEmpty)
      ->envname(kCapVariable);
  addOption(command, "--cap-group", cap.group, "NAME",
            tr("Your jobs with the same name share one cap"))
      ->envname(kCapGroupVariable);
  addOption(command, "--cap-mode", cap.mode, "deny|warn",
            tr("warn lets every request through (default: deny)"))
      ->envname(kCapModeVariable);
  addSimulator(command, options);
}

void addExplain(CLI::App& app, Options& options) {
  CLI::App& command =
      addCommand(app, "explain", tr("Say why a job failed, from its dump or its error's text"),
                 list({{"cuwhy explain", tr("the latest run")},
                       {"cuwhy explain --html report.html", tr("with a page to keep or to attach")},
                       {"cuwhy explain error.txt", tr("a log, or a pasted error")},
                       {"tail job.log | cuwhy explain -"}},
                      34),
                 [&] { explain(options); });
  addOption(command, "DUMP|TEXT_FILE|-", options.input, "",
            tr("What to explain (default: the latest run)"));
  addFlag(command, "--json", options.isJson, tr("Print JSON"));
  addOption(command, "--html", options.output, "FILE", tr("Write a page that works offline"))
      ->check(notEmpty);
  addOption(command, "--encoding", options.encoding, "NAME",
            tr("The text's encoding, such as GBK (default: UTF-8)"));
  addOption(command, "--at", options.region, "NAME",
            tr("Show the memory of a region or a snapshot that the job named"))
      ->check(notEmpty)
      ->excludes("--html");
}

void addEveryday(CLI::App& app, Options& options, int& exitCode) {
  addDump(addCommand(app, "watch", tr("Show a running job's memory, and warn of a leak"),
                     list({{"cuwhy watch"}}), [&] { watch(options); }),
          options.input);
  CLI::App& command = addCommand(app, "diff", tr("Say why one run takes more memory than another"),
                                 list({{"cuwhy diff cuwhy-runs/run-before cuwhy-runs/run-after"},
                                       {"cuwhy diff --max-growth 5% main-runs branch-runs"}}),
                                 [&] { exitCode = diff(options); });
  addOption(command, "A", options.input, "", tr("The run to compare with"))
      ->required()
      ->check(notEmpty);
  addOption(command, "B", options.secondInput, "", tr("The run to explain"))
      ->required()
      ->check(notEmpty);
  addFlag(command, "--json", options.isJson, tr("Print JSON"));
  addOption(command, "--html", options.output, "FILE", tr("Write a page that works offline"))
      ->check(notEmpty);
  addOption(command, "--max-growth", options.mostGrowth, "PERCENT|SIZE",
            tr("Exit with 1 if B takes more than that beyond A: 5%, 200M"))
      ->check(notEmpty);
}

// The options that `fit` and `fix` share.
void addTrialOptions(CLI::App& command, Options& options, FitOptions& trial, const Text& cardHelp,
                     const Text& stepsHelp) {
  addOption(command, "--card", options.card, "CARD", cardHelp);
  addFlag(command, "--json", options.isJson, tr("Print JSON"));
  CLI::Option* steps = addOption(command, "--steps", trial.steps, "N", stepsHelp)
                           ->check(CLI::Range(1, 1'000'000).description(""));
  addFlag(command, "--full", trial.isFull, tr("Run the job to its end"))->excludes(steps);
  addOption(command, "--timeout", trial.timeoutSeconds, "SECONDS",
            tr("How long it may go on without a training step (default: 30)"))
      ->check(CLI::Range(0.1, 1e9).description(""));
  addOption(command, "--gpus", options.gpus, "N", tr("How many GPUs the job sees"))
      ->check(CLI::Range(1, sim::kMaxGpus).description(""));
  addFlag(command, "--allow-writes", trial.allowsWrites, tr("Let the job change your files"));
  addFlag(command, "--allow-network", trial.allowsNetwork,
          tr("Let the job reach other machines, and the Hub"));
  addOut(command, trial.out);
}

void addFix(CLI::App& app, Options& options, int& exitCode) {
  CLI::App& command =
      addCommand(app, "fix", tr("Try remedies on a simulated GPU, and print those that fit"),
                 list({{"cuwhy fix python train.py"},
                       {"cuwhy fix --card rtx4090 -- python train.py --batch 64"}}),
                 [&] {
                   requireJob("fix", options);
                   exitCode = fix(options);
                 });
  addTrialOptions(command, options, options.fix,
                  tr("A card or a size (default: this machine's, or the latest run's)"),
                  tr("Stop once the peak has held for this many steps (default: 2)"));
}

void addFit(CLI::App& app, Options& options, int& exitCode) {
  CLI::App& command =
      addCommand(app, "fit", tr("Say how much GPU memory a command needs, with no GPU"),
                 list({{"cuwhy fit python train.py --batch 64"},
                       {"cuwhy fit --gpus 2 --card h100 torchrun --nproc-per-node 2 train.py"},
                       {"cuwhy fit --card t4 --search 1..512 -- python train.py --batch {}"}}),
                 [&] {
                   requireJob("fit", options);
                   exitCode = fit(options);
                 });
  addTrialOptions(command, options, options.fit,
                  tr("A card or a size; exit with 1 if the job does not fit it"),
                  tr("Stop once the peak has held for this many steps (default: 5)"));
  addOption(command, "--search", options.search, "LOW..HIGH",
            tr("Find the largest value of {mark} in the command that fits", "{}"))
      ->needs("--card");
}

void addLog(CLI::App& app, Options& options) {
  CLI::App& log = addCommand(
      app, "log", tr("List the recorded calls"),
      list({{"cuwhy log --failed --stacks"}, {"cuwhy log --call 'cublas*' --last 5 --json"}}),
      [&] { listCalls(options); });
  addDump(log, options.input);
  addFlag(log, "-f,--follow", options.log.follows, tr("Go on printing calls until the job ends"));
  addFlag(log, "--json", options.log.isJson, tr("Print JSON Lines"));
  addFlag(log, "--stacks", options.log.showsStacks, tr("Print whole stacks"));
  addFlag(log, "--failed,--failures", options.log.onlyFailures, tr("Only calls that failed"));
  addRepeatable(log, "--call", options.log.calls, "NAME",
                tr("Only these calls; * matches any text"))
      ->delimiter(',');
  addRepeatable(log, "--pid,--process", options.log.pids, "PID", tr("Only these processes"))
      ->delimiter(',');
  addOption(log, "-n,--last", options.log.last, "N", tr("Only the last N that match"))
      ->check(isCount);
}

void addWriters(CLI::App& app, Options& options) {
  CLI::App& repro = addCommand(
      app, "repro", tr("Write the failed GEMM as a program of its own"),
      list(
          {{"cuwhy repro -o repro.cpp && nvcc repro.cpp -lcublas -lcublasLt -o repro && ./repro"}}),
      [&] { reproduce(options); });
  addDump(repro, options.input);
  addOption(repro, "-o,--output", options.output, "FILE",
            tr("Where to write it (default: standard output)"));

  CLI::App& exporter = addCommand(
      app, "export", tr("Write a run for Perfetto, or for PyTorch's memory viewer"),
      list({{"cuwhy export --format perfetto -o trace.json", tr("for {site}", "ui.perfetto.dev")},
            {"cuwhy export --format torch-snapshot -o run.pickle",
             tr("for {site}", "pytorch.org/memory_viz")}},
           54),
      [&] { exportRun(options); });
  addDump(exporter, options.input);
  addOption(exporter, "--format", options.format, "", tr("What to write"))
      ->check(CLI::IsMember(kFormats))
      ->required();
  addOption(exporter, "-o,--output", options.output, "FILE", tr("Where to write it"))
      ->required()
      ->check(notEmpty);
  addOption(exporter, "--rank", options.rank, "N", tr("Only this rank"));
}

void addClean(CLI::App& app, Options& options) {
  CLI::App& clean =
      addCommand(app, "clean", tr("Remove old runs, or say how much room they take"),
                 list({{"cuwhy clean --dry-run", tr("list them with their sizes")},
                       {"cuwhy clean --keep 3", tr("remove all but the latest three")}},
                      25),
                 [&] { cleanRuns(options.clean); });
  addOption(clean, "DIR", options.clean.out, "", tr("A folder of runs (default: cuwhy-runs)"));
  addOption(clean, "--keep", options.clean.keep, "N", tr("Keep the latest N runs"))
      ->check(CLI::Range(0, 1'000'000).description(""));
  addFlag(clean, "-n,--dry-run", options.clean.isDryRun, tr("Remove nothing"));
}

void addSetUp(CLI::App& app, Options& options) {
  CLI::App& doctor =
      addCommand(app, "doctor", tr("Check the driver, the GPUs and the CUDA libraries here"),
                 list({{"cuwhy doctor --python .venv/bin/python"}}), [&] { examine(options); });
  addFlag(doctor, "--json", options.isJson, tr("Print JSON"));
  addOption(doctor, "--python", options.python, "FILE",
            tr("The job's interpreter (default: the one on the PATH)"));

  CLI::App& completion = addCommand(
      app, "completion", tr("Print a script for your shell's Tab key"),
      list({{"source <(cuwhy completion bash)"}, {"cuwhy completion fish | source"}}),
      [&] { std::fputs(completionScript(options.shell, app, choices()).c_str(), stdout); });
  addOption(completion, "SHELL", options.shell, "", {})->check(CLI::IsMember(kShells))->required();
}

}  // namespace

Parser::Parser()
    : app(render(tr("Says why a GPU job ran out of memory or failed in cuBLAS.")), "cuwhy") {
  translateHelp(app);
  app.set_version_flag("--version", "cuwhy " CUWHY_VERSION,
                       render(tr("Display program version information and exit")));
  addLanguage(app);
  app.require_subcommand(0, 1);
  addRun(app, options, exitCode);
  addExplain(app, options);
  addFix(app, options, exitCode);
  addFit(app, options, exitCode);
  addEveryday(app, options, exitCode);
  addLog(app, options);
  addWriters(app, options);
  addClean(app, options);
  addSetUp(app, options);
  app.footer(list({{"cuwhy run python train.py", tr("record a job, and report if it fails")},
                   {"cuwhy explain error.txt", tr("start from an error that you already have")},
                   {"cuwhy fix python train.py", tr("try remedies until it fits")},
                   {"cuwhy fit python train.py", tr("ask how large a GPU it needs")}},
                  29));
}

}  // namespace cuwhy
