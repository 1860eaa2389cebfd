#include "causes/setup_facts.h"

#include <algorithm>
#include <sstream>

namespace cuwhy {

bool failedWith(const Facts& facts, std::initializer_list<const char*> endings) {
  return facts.failure && std::ranges::any_of(endings, [&](const char* ending) {
           return facts.failure->call.statusName().ends_with(ending) ||
                  (facts.failure->inner && facts.failure->inner->statusName().ends_with(ending));
         });
}

const Library* findLibrary(const Facts& facts, const char* name) {
  const auto found = std::ranges::find(facts.libraries, name, &Library::name);
  return found != facts.libraries.end() ? &*found : nullptr;
}

const Gpu* gpuOfFailure(const Facts& facts) {
  if (!facts.failure) return nullptr;
  const auto& gpus = facts.processes[facts.failure->process].gpus;
  const auto device = static_cast<size_t>(std::max(facts.failure->call.device, 0));
  return device < gpus.size() && gpus[device].major != 0 ? &gpus[device] : nullptr;
}

std::optional<std::string> visibleDevices(const Facts& facts) {
  if (!facts.firstToFail) return std::nullopt;
  const auto& environment = facts.processes[*facts.firstToFail].environment;
  const auto found = environment.find("CUDA_VISIBLE_DEVICES");
  return found != environment.end() ? std::optional(found->second) : std::nullopt;
}

std::pair<int, int> parseVersion(const std::string& version) {
  std::istringstream text(
      version.substr(std::min(version.find_first_of("0123456789"), version.size())));
  std::pair numbers(0, 0);
  char dot = 0;
  text >> numbers.first >> dot >> numbers.second;
  return numbers;
}

std::pair<std::string, std::string> allocatorVariable(
    const std::map<std::string, std::string>& environment) {
  // Every version reads the first, and prefers it.
  for (const char* name : {"PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"}) {
    if (const auto found = environment.find(name); found != environment.end()) return *found;
  }
  return {"PYTORCH_CUDA_ALLOC_CONF", ""};
}

std::string withOption(const std::string& options, const std::string& option) {
  const std::string key = option.substr(0, option.find(':'));
  std::string kept;
  std::istringstream list(options);
  for (std::string each; std::getline(list, each, ',');) {
    if (!each.empty() && each.find(key) == std::string::npos) kept += each + ",";
  }
  return kept + option;
}

}  // namespace cuwhy
