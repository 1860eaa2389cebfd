// Parts of the installation do not fit together. Either the error says so, or a legal call of
// cuBLAS failed while libcublas and libcublasLt come from different installations or take the place
// of the framework's own.
#include <cublas_api.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "causes/architecture.h"
#include "causes/gemm_rules.h"
#include "causes/no_job.h"
#include "causes/rule.h"
#include "common/settings.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

namespace fs = std::filesystem;

// A loaded library, and the entry of a search path that chose it.
struct Copy {
  const Module* module = nullptr;
  std::string version;
  std::string variable;  // that chose it; empty if the program's own run path or the system did
  std::string entry;
};

std::string folderOf(const std::string& path) {
  return fs::path(path).parent_path().lexically_normal();
}

std::vector<std::string> entriesOf(const ProcessFacts& process, const std::string& variable) {
  std::vector<std::string> entries;
  const auto found = process.environment.find(variable);
  std::string text = found != process.environment.end() ? found->second : "";
  if (variable == "LD_PRELOAD") std::ranges::replace(text, ' ', ':');
  std::istringstream list(text);
  for (std::string entry; std::getline(list, entry, ':');) entries.push_back(entry);
  return entries;
}

Copy copyOf(const Module& module, const ProcessFacts& process) {
  Copy copy{&module};
  const auto library = std::ranges::find(process.libraries, module.path, &Library::path);
  if (library != process.libraries.end()) copy.version = library->version;
  const std::string opened = module.openedAs.empty() ? module.path : module.openedAs;
  for (const std::string& entry : entriesOf(process, "LD_PRELOAD")) {
    if (entry == opened) return {&module, copy.version, "LD_PRELOAD", entry};
  }
  for (const std::string& entry : entriesOf(process, "LD_LIBRARY_PATH")) {
    if (!entry.empty() && folderOf(entry + "/file") == folderOf(opened))
      return {&module, copy.version, "LD_LIBRARY_PATH", entry};
  }
  return copy;
}

Text describeCopy(const Copy& copy) {
  const std::string name =
      copy.module->soname + (copy.version.empty() ? "" : " (" + copy.version + ")");
  if (copy.variable.empty()) return tr("{library} is {path}.", name, copy.module->path);
  return tr("{library} is {path}, chosen by {entry} in {variable}.", name, copy.module->path,
            copy.entry, copy.variable);
}

// The folder of the environment in which the framework is installed; empty if that is not known.
std::string frameworkHome(const ProcessFacts& process) {
  const auto own = std::ranges::find_if(process.cudaModules, frameworkOfLibrary);
  return own != process.cudaModules.end() ? own->path.substr(0, own->path.find("/lib/") + 1) : "";
}

// The one whose entry should leave the search path: outside the framework's installation, and
// searched first. Null if no entry chose either.
const Copy* findMisplaced(const Copy& blas, const Copy& lt, const ProcessFacts& process) {
  const std::string home = frameworkHome(process);
  const auto rank = [&](const Copy& copy) {
    const auto entries = entriesOf(process, copy.variable);
    return std::tuple(copy.variable.empty(), !home.empty() && copy.module->path.starts_with(home),
                      copy.variable != "LD_PRELOAD",
                      std::ranges::find(entries, copy.entry) - entries.begin());
  };
  const Copy& misplaced = rank(lt) < rank(blas) ? lt : blas;
  return misplaced.variable.empty() ? nullptr : &misplaced;
}

Fix removeEntry(const Copy* misplaced, const ProcessFacts& process) {
  if (misplaced == nullptr) {
    return {
        tr("Load both from one installation: reinstall the framework's CUDA libraries together, "
           "and import the framework before any package that brings its own.")};
  }
  std::string kept;
  for (const std::string& entry : entriesOf(process, misplaced->variable)) {
    if (entry != misplaced->entry && !entry.ends_with(kShimFileName))
      kept += (kept.empty() ? "" : ":") + entry;
  }
  return {tr("Take {entry} out of {variable}.", misplaced->entry, misplaced->variable),
          {.environment = {{misplaced->variable, kept}}}};
}

bool doVersionsDiffer(const Copy& blas, const Copy& lt) {
  return !blas.version.empty() && !lt.version.empty() && blas.version != lt.version;
}

// These return a summary, which is empty if the pair is in order.
Text explainFailedCall(const std::string& function, const Copy& blas, const Copy& lt,
                       const ProcessFacts& process) {
  if (doVersionsDiffer(blas, lt)) {
    return tr("{function} failed because libcublas is {version} and libcublasLt is {ltVersion}",
              function, blas.version, lt.version);
  }
  if (folderOf(blas.module->path) != folderOf(lt.module->path))
    return tr("{function} failed because libcublas and libcublasLt come from two installations",
              function);
  const std::string home = frameworkHome(process);
  if (home.empty() || blas.variable.empty() || blas.module->path.starts_with(home)) return {};
  // A wheel that brings NVIDIA's other libraries brings cuBLAS too.
  const bool hasOwn = std::ranges::any_of(process.cudaModules, [&](const Module& module) {
    return frameworkOfLibrary(module) == nullptr && module.path.starts_with(home);
  });
  return hasOwn
             ? tr("{function} failed because another cuBLAS takes the place of the framework's own",
                  function)
             : Text();
}

// With no failure to explain, only different versions count.
Text predictFailure(const Copy& blas, const Copy& lt, const ProcessFacts& process) {
  if (doVersionsDiffer(blas, lt))
    return tr(
        "libcublas is {version} and libcublasLt is {ltVersion}, and GEMMs fail with such a pair",
        blas.version, lt.version);
  for (const Library& own : process.libraries) {
    if (own.name == "cublas" && own.version != blas.version && !blas.variable.empty())
      return tr("cuBLAS {version} can take the place of Python's own {ownVersion}", blas.version,
                own.version);
  }
  return {};
}

bool hasCublasFailed(const Facts& facts) {
  return facts.failure && facts.failure->call.isCublas() && facts.failure->refusal() == nullptr;
}

bool areVersionsKnownToAgree(const Facts& facts) {
  const auto process = facts.failure ? facts.failure->process : facts.raised;
  return process && doCublasVersionsAgree(facts.processes[*process]);
}

Finding explainMismatchedLibrary(const ErrorReport& error) {
  Finding finding{.summary =
                      tr("the job's CUDA libraries are of versions that do not fit together")};
  if (!error.foundVersion.empty()) {
    finding.summary = tr("{library} {found} is loaded, and the job needs {wanted}", error.library,
                         error.foundVersion, error.wantedVersion);
  } else if (!error.library.empty()) {
    finding.summary =
        tr("{library} does not fit the libraries that are loaded with it", error.library);
  }
  finding.fixes = {
      {error.library.ends_with(".dll")
           ? tr("Take other copies of CUDA and cuDNN out of PATH, so that the framework's own are "
                "loaded.")
           : tr("Run once with LD_LIBRARY_PATH unset, so that the framework's own libraries are "
                "loaded. `cuwhy doctor` shows which copies are found.")},
      {tr("If that does not help, install the framework and its CUDA libraries again, together.")}};
  return finding;
}

// Empty if the error names no mismatch.
std::optional<Finding> explainStatedMismatch(const Facts& facts) {
  const ErrorReport& error = facts.error();
  if (error.is(ErrorKind::EngineMismatch) && !error.is(ErrorKind::NoKernelsForGpu))
    return Finding{.summary = tr("the engine was built by another version of {framework}",
                                 frameworkWith(Remedy::RebuildEngine, facts)->name),
                   .fixes = {rebuildEngine(facts)}};
  if (error.is(ErrorKind::ToolkitMismatch)) {
    if (error.library != "CUDA") {
      return Finding{
          .summary = tr("the CUDA compiler is of another version than the framework needs"),
          .fixes = {{tr("Install the toolkit of the framework's CUDA version, and set "
                        "CUDA_HOME and PATH to it.")}}};
    }
    return Finding{
        .summary = tr("the CUDA Toolkit is {found}, and the framework was built with {wanted}",
                      error.foundVersion, error.wantedVersion),
        .fixes = {{tr("Set CUDA_HOME to a toolkit of version {wanted}, or install the framework "
                      "for CUDA {found}.",
                      error.wantedVersion, error.foundVersion)}}};
  }
  if (error.is(ErrorKind::BuiltForOtherFramework)) {
    return Finding{
        .summary = tr("an extension was built for another version of the framework or CUDA"),
        .fixes = {{tr("Install the build of that package for this framework, or compile it "
                      "again with `pip install --no-build-isolation --no-cache-dir`.")}}};
  }
  return error.is(ErrorKind::LibraryMismatch) ? std::optional(explainMismatchedLibrary(error))
                                              : std::nullopt;
}

}  // namespace

Answer rules::statedMismatch(const Facts& facts) {
  const ErrorReport& error = facts.error();
  auto finding = explainStatedMismatch(facts);
  if (!finding || wasRefusedMemory(facts)) return No{"the error names no mismatch"};
  // Windows, and an extension's loader, say much the same for a library that is missing.
  const bool mayBeMissing =
      error.is(ErrorKind::LibraryMissing) && error.symbol.empty() && error.foundVersion.empty();
  finding->confidence = mayBeMissing ? Confidence::Possible : Confidence::Likely;
  finding->evidence = {citeFailure(facts)};
  if (!error.symbol.empty())
    finding->evidence.push_back(
        tr("The symbol {symbol} is not in the copy that was loaded.", error.symbol));
  return *finding;
}

// The version that is missing is often wanted only by a package that was built for another CUDA.
Answer rules::mayBeForOtherCuda(const Facts& facts) {
  return suspectIf(facts.error().is(ErrorKind::LibraryMissing) &&
                       !facts.error().is(ErrorKind::DriverMissing) && !wasRefusedMemory(facts),
                   "no library is missing");
}

Answer rules::libraryMismatch(const Facts& facts) {
  const bool hasFailed = hasCublasFailed(facts);
  if (!hasFailed && !hasNoJob(facts)) return No{"no cuBLAS call failed, unless for lack of memory"};
  const ProcessFacts& process = facts.processes[hasFailed ? facts.failure->process : 0];
  // Several majors can live in one process, and each has its own partner.
  for (const Module& module : process.cudaModules) {
    if (!module.soname.starts_with("libcublas.")) continue;
    const auto partner = std::ranges::find(
        process.cudaModules, "libcublasLt" + module.soname.substr(9), &Module::soname);
    if (partner == process.cudaModules.end()) continue;
    const Copy blas = copyOf(module, process);
    const Copy lt = copyOf(*partner, process);
    const Text summary = hasFailed ? explainFailedCall(facts.failure->call.name, blas, lt, process)
                                   : predictFailure(blas, lt, process);
    if (summary.empty()) continue;
    Texts evidence{describeCopy(blas), describeCopy(lt)};
    if (facts.gemm) evidence.insert(evidence.begin(), describeLegalGemm(facts.gemm->call));
    return Finding{doVersionsDiffer(blas, lt) ? Confidence::Likely : Confidence::Possible,
                   summary,
                   evidence,
                   {removeEntry(findMisplaced(blas, lt, process), process)}};
  }
  return No{"no libcublas is known to be paired with a foreign libcublasLt"};
}

Answer rules::statusOfMismatch(const Facts& facts) {
  if (bareCublasStatus(facts) != CUBLAS_STATUS_INVALID_VALUE)
    return No{"no cuBLAS call with unknown arguments returned INVALID_VALUE"};
  const Framework* caller = facts.error().framework;
  if (caller == nullptr || !caller->checksGemms)
    return No{"the caller may not have checked the shapes"};
  if (areVersionsKnownToAgree(facts)) return No{"the versions agree"};
  return Finding{
      Confidence::Possible,
      describeResult(facts.failure->call),
      {tr("{framework} checks most shapes before it calls cuBLAS, so this often comes from "
          "libcublas "
          "and libcublasLt of two installations. A wrong shape gives the same text.",
          caller->name)},
      {{tr("Run `cuwhy doctor`, or try once with LD_LIBRARY_PATH unset. Try the same input on the "
           "CPU, which names a wrong shape.")}}};
}

Answer rules::mayBeMismatch(const Facts& facts) {
  const ErrorReport& error = facts.error();
  const bool isOnlyWords = facts.failure && !facts.failure->record;
  if (error.is(ErrorKind::PackageWithoutCuda) || error.is(ErrorKind::CompilerLacksGpu) ||
      (isOnlyWords && failedWith(facts, {"InvalidDeviceFunction", "_INVALID_IMAGE", "_INVALID_PTX",
                                         "ILLEGAL_ADDRESS", "IllegalAddress"})))
    return Finding{};
  const bool couldNotStart = !facts.failure && (error.is(ErrorKind::LibraryCannotStart) ||
                                                error.is(ErrorKind::LibraryLaunchFailed) ||
                                                error.is(ErrorKind::LibraryRefusedInput));
  if (!hasCublasFailed(facts) && !couldNotStart) return No{"no library failed"};
  return suspectIf(!areVersionsKnownToAgree(facts), "the versions agree");
}

}  // namespace cuwhy
