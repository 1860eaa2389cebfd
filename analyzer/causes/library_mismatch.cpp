// The arguments are legal, but libcublas and libcublasLt come from different installations, or take
// the place of the framework's own.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "causes/causes.h"
#include "causes/gemm_rules.h"
#include "causes/phrases.h"
#include "common/settings.h"

namespace cuwhy {
namespace {

namespace fs = std::filesystem;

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

Copy describe(const Module& module, const ProcessFacts& process) {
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

std::string tell(const Copy& copy) {
  return fmt::format(
      "{}{} is {}{}.", copy.module->soname, copy.version.empty() ? "" : " (" + copy.version + ")",
      copy.module->path,
      copy.variable.empty() ? "" : ", chosen by " + copy.entry + " in " + copy.variable);
}

// The folder of the environment in which PyTorch is installed; empty without PyTorch.
std::string frameworkHome(const ProcessFacts& process) {
  const auto torch = std::ranges::find(process.cudaModules, "libtorch_cuda.so", &Module::soname);
  return torch != process.cudaModules.end() ? torch->path.substr(0, torch->path.find("/lib/") + 1)
                                            : "";
}

// Of two that the search path chose, the earlier entry hid its partner's half of the later one.
const Copy* findStray(const Copy& blas, const Copy& lt, const ProcessFacts& process) {
  const std::string home = frameworkHome(process);
  const auto rank = [&](const Copy& copy) {
    const auto entries = entriesOf(process, copy.variable);
    return std::tuple(copy.variable.empty(), !home.empty() && copy.module->path.starts_with(home),
                      copy.variable != "LD_PRELOAD",
                      std::ranges::find(entries, copy.entry) - entries.begin());
  };
  const Copy& stray = rank(lt) < rank(blas) ? lt : blas;
  return stray.variable.empty() ? nullptr : &stray;
}

Fix removeEntry(const Copy* stray, const ProcessFacts& process) {
  if (stray == nullptr) {
    return {
        "Load both from one installation: reinstall the framework's CUDA libraries together, and "
        "import the framework before any package that brings its own."};
  }
  std::string kept;
  for (const std::string& entry : entriesOf(process, stray->variable)) {
    if (entry != stray->entry && !entry.ends_with(kShimFileName))
      kept += (kept.empty() ? "" : ":") + entry;
  }
  return {"Take " + stray->entry + " out of " + stray->variable + ".", {{stray->variable, kept}}};
}

std::optional<Verdict> compare(const Copy& blas, const Copy& lt, const Facts& facts) {
  const ProcessFacts& process = facts.processes[facts.failure->process];
  const bool versionsDiffer =
      !blas.version.empty() && !lt.version.empty() && blas.version != lt.version;
  const bool foldersDiffer = folderOf(blas.module->path) != folderOf(lt.module->path);
  const std::string home = frameworkHome(process);
  // A wheel that brings NVIDIA's other libraries brings cuBLAS too.
  const bool shadows =
      !home.empty() && !blas.variable.empty() && !blas.module->path.starts_with(home) &&
      std::ranges::any_of(process.cudaModules, [&](const Module& module) {
        return module.soname != "libtorch_cuda.so" && module.path.starts_with(home);
      });
  if (!versionsDiffer && !foldersDiffer && !shadows) return std::nullopt;

  const RecordedCall& call = facts.failure->call;
  Verdict verdict{
      "library-mismatch",
      Confidence::Likely,
      fmt::format("{} failed because {}", call.name,
                  versionsDiffer
                      ? "libcublas is " + blas.version + " and libcublasLt is " + lt.version
                  : foldersDiffer ? "libcublas and libcublasLt come from two installations"
                                  : "another cuBLAS takes the place of PyTorch's own"),
      {tell(blas), tell(lt)},
      {removeEntry(findStray(blas, lt, process), process)}};
  if (facts.gemm) verdict.evidence.insert(verdict.evidence.begin(), describeLegalGemm(call));
  if (!versionsDiffer) {
    verdict.confidence = Confidence::Possible;
    verdict.alternatives = {"unknown"};
  }
  return verdict;
}

}  // namespace

std::optional<Verdict> findLibraryMismatch(const Facts& facts) {
  if (!facts.failure || !facts.failure->call.isCublas() || facts.failure->refusal() != nullptr)
    return std::nullopt;
  const ProcessFacts& process = facts.processes[facts.failure->process];
  // Several majors can live in one process, and each has its own partner.
  for (const Module& blas : process.cudaModules) {
    if (!blas.soname.starts_with("libcublas.")) continue;
    const auto lt = std::ranges::find(process.cudaModules, "libcublasLt" + blas.soname.substr(9),
                                      &Module::soname);
    if (lt == process.cudaModules.end()) continue;
    if (auto verdict = compare(describe(blas, process), describe(*lt, process), facts))
      return verdict;
  }
  return std::nullopt;
}

}  // namespace cuwhy
