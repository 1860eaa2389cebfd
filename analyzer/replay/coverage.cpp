#include "replay/coverage.h"

#include <algorithm>

#include "common/file.h"
#include "common/folders.h"
#include "common/size.h"
#include "dump/ownership.h"
#include "frameworks/frameworks.h"

namespace cuwhy {

void addInventory(const Definitions& definitions, Facts& facts) {
  for (const Library& library : definitions.libraries) {
    // A shared runtime is seen twice: by its lookups, and with its exact version.
    const auto isExact = [&](const Library& other) {
      return other.name == "cudart" && other.path == library.path;
    };
    if (library.name == "embedded cudart" && std::ranges::any_of(definitions.libraries, isExact)) {
      continue;
    }
    addOnce(facts.libraries, library);
    facts.coverage.cublas = facts.coverage.cublas || library.name.starts_with("cublas");
  }
  for (const auto& module : definitions.everyModule) {
    if (!isNvidiaLibrary(*module) ||
        std::ranges::count(facts.libraries, module->path, &Library::path) != 0) {
      continue;
    }
    const std::string_view file = module->soname.empty() ? baseName(module->path) : module->soname;
    facts.libraries.push_back({std::string(file.substr(3, file.find('.') - 3)), "", module->path});
  }
  for (const auto& entry : definitions.gpus) {
    const Gpu& gpu = entry.second;
    const auto isSame = [&](const Gpu& other) {
      return other.uuid == gpu.uuid && other.busId == gpu.busId;
    };
    if (std::ranges::none_of(facts.gpus, isSame)) facts.gpus.push_back(gpu);
  }
}

void addLayerCoverage(const Definitions& definitions, const ProcessFacts& process, Facts& facts) {
  facts.coverage.python = facts.coverage.python || !definitions.pythonFrames.empty();
  for (const auto& [layer, why] : definitions.layersOff)
    addOnce(facts.gaps, tr("No {layer} were recorded: {reason}.", layer, why));

  // A version whose functions have other names never calls those hooks.
  if (process.peak <= 16 * kMiB || (process.peakTensors && !definitions.shapes.empty())) return;
  for (const auto& [id, stack] : definitions.nativeStacks) {
    const Framework* caller = callerOfDriver(definitions, {.nativeStack = id});
    if (caller == nullptr || !caller->hasAdapter) continue;
    addOnce(
        facts.gaps,
        process.peakTensors
            ? tr("No shapes were recorded: this {framework} lacks the functions that cuwhy hooks.",
                 caller->name)
            : tr("No tensors were recorded: this {framework} lacks the functions that cuwhy hooks.",
                 caller->name));
  }
}

}  // namespace cuwhy
