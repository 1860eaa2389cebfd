// The cuwhy command: its options, and what each subcommand calls.
#include <CLI/CLI.hpp>
#include <cstring>
#include <filesystem>

#include "causes/causes.h"
#include "common/file.h"
#include "common/settings.h"
#include "facts/gather.h"
#include "launch/gpu_probe.h"
#include "launch/run.h"
#include "launch/watcher.h"
#include "read/input_error.h"
#include "report/call_log.h"
#include "report/diagnostics.h"
#include "report/json_report.h"
#include "report/reproducer.h"
#include "report/terminal.h"

namespace cuwhy {
namespace {

constexpr int kUnusableInput = 2;

struct Options {
  RunOptions run;
  LogOptions log;
  std::string dump;
  bool isJson = false;
  std::string output;
};

CLI::Option* addRepeatable(CLI::App& command, const char* name, auto& values, const char* form,
                           const char* help) {
  return command.add_option(name, values, help)->type_name(form)->allow_extra_args(false);
}

CLI::App& addRun(CLI::App& app, RunOptions& options) {
  CLI::App& run =
      *app.add_subcommand("run", "Run a command, record its GPU calls, and say why it fails");
  run.footer(
      "The command follows the options:\n"
      "  cuwhy run python train.py\n"
      "  cuwhy run --cap 8G python train.py\n"
      "  cuwhy run --simulate 8G -- python train.py --batch 64");
  run.option_defaults()->take_last();
  run.add_option("--out", options.out, "Where runs are kept (default: cuwhy-runs)")
      ->type_name("DIR")
      ->envname(kOutVariable);
  run.add_option("--run-id", options.runId, "Launchers with the same id share one run")
      ->type_name("ID")
      ->envname(kRunIdVariable);
  run.add_option("--max-log", options.maxLog, "The bound on each process's files (default: 256M)")
      ->type_name("SIZE|unlimited")
      ->envname(kMaxLogVariable);
  run.add_flag("-q,--quiet", options.isQuiet, "Print no report");

  run.option_defaults()->group("Cap");
  const auto notEmpty = [](const std::string& text) { return text.empty() ? "it is empty" : ""; };
  run.add_option("--cap", options.cap.size,
                 "The most that the job may use of each GPU: 8G, 50%, 0=8G,1=4G")
      ->type_name("SIZE")
      ->check(notEmpty)
      ->envname(kCapVariable);
  run.add_option("--cap-group", options.cap.group, "Your jobs with the same name share one cap")
      ->type_name("NAME")
      ->envname(kCapGroupVariable);
  run.add_option("--cap-mode", options.cap.mode, "warn lets every request through (default: deny)")
      ->type_name("deny|warn")
      ->envname(kCapModeVariable);

  SimulationOptions& simulation = options.simulation;
  run.option_defaults()->group("Simulator");
  CLI::Option* simulate = run.add_option("--simulate", simulation.gpu,
                                         "Use no GPU, but a simulated one: 8G, 8Gx2, h100x2")
                              ->type_name("SIZE[xCOUNT]");
  run.add_flag("--allow-writes", options.allowsWrites, "Let the simulated job change your files")
      ->needs(simulate);
  run.add_flag("--sim-strict", simulation.isStrict,
               "GEMMs fail on stray operands, and in a broken installation")
      ->needs(simulate);
  run.option_defaults()->take_all();
  addRepeatable(run, "--sim-neighbour", simulation.neighbours, "NAME=SIZE[@GPU]",
                "Another process on the GPU")
      ->needs(simulate);
  addRepeatable(run, "--sim-fault", simulation.faults, "CALL=STATUS[@N]",
                "Make a call fail, or only its Nth use")
      ->needs(simulate);
  addRepeatable(run, "--sim-version", simulation.versions, "LIBRARY=VERSION",
                "Of driver, cudart, cublas or cublasLt")
      ->needs(simulate);
  addRepeatable(run, "--sim-real", simulation.realLibraries, "LIBRARY",
                "Load NVIDIA's own cudart, cublas, cublasLt or nccl")
      ->needs(simulate);
  return run;
}

void addDump(CLI::App& command, std::string& dump) {
  command.add_option("DUMP", dump, "A run's folder, or a folder of runs (default: the latest run)")
      ->type_name("");
}

CLI::App& addExplain(CLI::App& app, Options& options) {
  CLI::App& explain = *app.add_subcommand("explain", "Say why a recorded job failed");
  addDump(explain, options.dump);
  explain.add_flag("--json", options.isJson, "Print JSON");
  return explain;
}

CLI::App& addRepro(CLI::App& app, Options& options) {
  CLI::App& repro = *app.add_subcommand("repro", "Write the failed GEMM as a program of its own");
  repro.footer(
      "  cuwhy repro -o repro.cpp && nvcc repro.cpp -lcublas -lcublasLt -o repro && ./repro");
  addDump(repro, options.dump);
  repro.add_option("-o,--output", options.output, "Where to write it (default: standard output)")
      ->type_name("FILE");
  return repro;
}

void addLog(CLI::App& app, Options& options) {
  CLI::App& log = *app.add_subcommand("log", "List the recorded calls");
  log.footer("  cuwhy log --failed --stacks\n  cuwhy log --call 'cublas*' --last 5 --json");
  addDump(log, options.dump);
  log.add_flag("--json", options.log.isJson, "Print JSON Lines");
  log.add_flag("--stacks", options.log.showsStacks, "Print whole stacks");
  log.add_flag("--failed,--failures", options.log.onlyFailures, "Only calls that failed");
  addRepeatable(log, "--call", options.log.calls, "NAME", "Only these calls; * matches any text")
      ->delimiter(',');
  addRepeatable(log, "--pid,--process", options.log.pids, "PID", "Only these processes")
      ->delimiter(',');
  log.add_option("-n,--last", options.log.last, "Only the last N that match")
      ->type_name("N")
      ->check([](const std::string& text) {
        return text.find_first_not_of("0123456789") == std::string::npos
                   ? ""
                   : "'" + text + "' is not a count";
      });
}

// The job's own options must never be read as ours.
struct Split {
  size_t optionsEnd;
  size_t jobStart;
};

Split findJob(const CLI::App& run, std::span<char*> arguments) {
  size_t index = 2;
  for (; index < arguments.size() && arguments[index][0] == '-'; ++index) {
    if (std::strcmp(arguments[index], "--") == 0) return {index, index + 1};
    const std::string word = arguments[index];
    const CLI::Option* option = run.get_option_no_throw(word.substr(0, word.find('=')));
    if (option == nullptr) throw InputError("run has no option " + word + "; see cuwhy run --help");
    if (option->get_expected_min() > 0 && word.find('=') == std::string::npos) ++index;
  }
  index = std::min(index, arguments.size());
  return {index, index};
}

void explain(const Options& options) {
  const Dump dump = openDump(options.dump);
  Symbols symbols(dump);
  const Facts facts = gatherFacts(dump, symbols);
  const Verdict verdict = judge(facts);
  const std::string text =
      options.isJson
          ? jsonReport(facts, verdict)
          : terminalReport(facts, verdict, TerminalStyle::of(STDOUT_FILENO), Detail::Full);
  std::fwrite(text.data(), 1, text.size(), stdout);
}

void reproduce(const Options& options) {
  const Dump dump = openDump(options.dump);
  Symbols symbols(dump);
  const std::string program = writeReproducer(gatherFacts(dump, symbols));
  const bool isToFile = !options.output.empty() && options.output != "-";
  // A file of the user's that has this name by mistake is not ours to lose.
  if (const std::string old = isToFile && std::filesystem::is_regular_file(options.output)
                                  ? readFile(options.output)
                                  : "";
      !old.empty() && !old.starts_with("// cublas")) {
    throw InputError(
        options.output +
        " exists, and is not a program that cuwhy wrote; remove it, or choose another name");
  }
  if (isToFile && std::freopen(options.output.c_str(), "w", stdout) == nullptr)
    throwErrno("cannot write to " + options.output);
  std::fwrite(program.data(), 1, program.size(), stdout);
}

int dispatch(std::span<char*> arguments, bool isRun) {
  Options options;
  CLI::App app("Says why a GPU job ran out of memory or failed in cuBLAS.", "cuwhy");
  app.set_version_flag("--version", "cuwhy " CUWHY_VERSION);
  app.require_subcommand(0, 1);
  const CLI::App& run = addRun(app, options.run);
  const CLI::App& explainCommand = addExplain(app, options);
  addLog(app, options);
  const CLI::App& repro = addRepro(app, options);

  const Split split = isRun ? findJob(run, arguments) : Split{arguments.size(), arguments.size()};
  try {
    app.parse(static_cast<int>(split.optionsEnd), arguments.data());
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw InputError(std::string(error.what()) + "; see cuwhy --help");
  }
  if (app.get_subcommands().empty()) {
    throw InputError("name a command: run, explain, log or repro; see cuwhy --help");
  }

  if (run.parsed()) {
    if (split.jobStart == arguments.size()) {
      throw InputError("run needs a command, as in: cuwhy run python train.py");
    }
    const bool isModeTyped =
        std::ranges::any_of(arguments.first(split.optionsEnd),
                            [](std::string_view word) { return word.starts_with("--cap-mode"); });
    if (isModeTyped && !options.run.cap.isSet()) throw InputError("--cap-mode needs --cap");
    options.run.isSimulated = run.count("--simulate") != 0;
    const std::string quiet = variable(kQuietVariable);
    options.run.isQuiet = options.run.isQuiet || (!quiet.empty() && quiet != "0");
    return runJob(options.run, arguments, split.jobStart);
  }
  if (explainCommand.parsed()) {
    explain(options);
  } else if (repro.parsed()) {
    reproduce(options);
  } else {
    for (const std::string& gap : writeCallLog(openDump(options.dump), options.log, stdout)) {
      complain(gap);
    }
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throwErrno("cannot write the output");
  return 0;
}

}  // namespace
}  // namespace cuwhy

int main(int argc, char** argv) {
  if (std::strcmp(argv[0], cuwhy::kProbeRole) == 0) return cuwhy::runProbe();
  if (std::strcmp(argv[0], cuwhy::kWatcherRole) == 0 && argc == 2)
    return cuwhy::runWatcher(argv[1]);
  const bool isRun = argc > 1 && std::strcmp(argv[1], "run") == 0;
  try {
    return cuwhy::dispatch({argv, static_cast<size_t>(argc)}, isRun);
  } catch (const std::exception& error) {
    cuwhy::complain(error.what());
    return isRun ? cuwhy::kOwnFailure : cuwhy::kUnusableInput;
  }
}
