#include "frameworks/frameworks.h"

#include "base/text_lines.h"
#include "common/file.h"
#include "dump/ownership.h"
#include "errors/gpu_words.h"
#include "errors/host_messages.h"
#include "errors/launchers.h"
#include "errors/memory_messages.h"
#include "errors/messages.h"

namespace cuwhy {
namespace {

const Framework& frameworkOf(const Model& model) {
  return model.framework != nullptr ? *model.framework : kPyTorch;
}

}  // namespace

std::span<const Framework* const> frameworks() {
  static constexpr std::array kAll{
#define FRAMEWORK(name) &name,
#include "frameworks/frameworks.def"
  };
  return kAll;
}

const Messages& allMessages() {
  static const Messages messages = [] {
    Messages all;
    for (const Framework* framework : frameworks()) {
      std::ranges::copy(framework->messages, std::back_inserter(all.forms));
      for (const std::string_view sign : framework->signs) all.signs.emplace_back(sign, framework);
      all.frameworks.push_back(framework);
    }
    std::ranges::copy(memoryMessages(), std::back_inserter(all.forms));
    std::ranges::copy(generalMessages(), std::back_inserter(all.forms));
    std::ranges::copy(hostMessages(), std::back_inserter(all.forms));
    std::ranges::copy(launcherMessages(), std::back_inserter(all.forms));
    std::ranges::stable_sort(all.forms, std::greater{}, &MessageForm::weight);
    return all;
  }();
  return messages;
}

const GpuWords::List& frameworksWords(GpuWords::List GpuWords::* list) {
  static const GpuWords words = [] {
    GpuWords all;
    for (const auto each :
         {&GpuWords::names, &GpuWords::terms, &GpuWords::files, &GpuWords::harmless,
          &GpuWords::workerEndings, &GpuWords::nearRefusal}) {
      for (const Framework* framework : frameworks())
        std::ranges::copy(framework->gpuWords.*each, std::back_inserter(all.*each));
    }
    return all;
  }();
  return words.*list;
}

const Framework& poolOwner(const Facts& facts) {
  if (facts.poolOwner != nullptr) return *facts.poolOwner;
  const Framework* named = facts.error().framework;
  return !facts.coverage.tensors && named != nullptr && facts.error().live ? *named : kPyTorch;
}

bool isInPackage(const Stack& stack, const std::string& package) {
  return std::ranges::any_of(stack, [&](const Frame& frame) {
    const std::string& path = frame.object.empty() ? frame.file : frame.object;
    // A user's own folder may have that name too.
    return path.find("-packages/" + package + "/") != std::string::npos ||
           frame.object.find("/lib" + package) != std::string::npos ||
           (!frame.isUsers && path.starts_with(package + "/"));
  });
}

const Framework* upFrontFrameworkIn(const Stack& stack) {
  for (const Framework* framework : frameworks()) {
    if (framework->upFront == Framework::UpFront::Never ||
        (framework->upFront == Framework::UpFront::Cache && !framework->isUpFrontCall(stack)))
      continue;
    for (const std::string& package : framework->packages) {
      if (isInPackage(stack, package)) return framework;
    }
  }
  return nullptr;
}

std::pair<const Framework*, const BlockSign*> purposeOfBlock(const Stack& stack) {
  for (const Framework* framework : frameworks()) {
    for (const BlockSign& sign : framework->blocks) {
      if (std::ranges::any_of(stack, [&](const Frame& frame) {
            return !frame.isPython && frame.function.find(sign.function) != std::string::npos;
          }))
        return {framework, &sign};
    }
  }
  return {};
}

bool isFrameworksPlumbing(std::string_view pythonFile) {
  return std::ranges::any_of(frameworks(), [&](const Framework* framework) {
    return std::ranges::any_of(framework->plumbing,
                               [&](std::string_view part) { return contains(pythonFile, part); });
  });
}

const Framework& ownerOfTensor(const Definitions& definitions, const format::Origin& origin) {
  static const Framework kUnnamed{.name = "the framework"};
  if (origin.pool() == 0) return kPyTorch;
  const auto name = definitions.pools.find(origin.pool());
  for (const Framework* framework : frameworks()) {
    if (name != definitions.pools.end() && name->second == framework->name) return *framework;
  }
  return kUnnamed;
}

const Framework* callerOfDriver(const Definitions& definitions, const format::Origin& origin) {
  const auto stack = definitions.nativeStacks.find(origin.nativeStack);
  if (stack == definitions.nativeStacks.end()) return nullptr;
  for (const auto& [module, offset] : stack->second) {
    if (!module) continue;
    const std::string_view file = module->soname.empty() ? baseName(module->path) : module->soname;
    if (file.starts_with("libcuda.") || file.starts_with("libcudart")) continue;
    const auto found = std::ranges::find_if(frameworks(), [&](const Framework* framework) {
      return !framework->poolLibrary.empty() && file.starts_with(framework->poolLibrary);
    });
    return found != frameworks().end() ? *found : nullptr;
  }
  return nullptr;
}

bool hasRecordedPool(const Definitions& definitions, const Framework& framework) {
  return &framework == &kPyTorch || std::ranges::any_of(definitions.pools, [&](const auto& pool) {
    return pool.second == framework.name;
  });
}

const Framework* poolFilledBy(const Definitions& definitions, const format::Origin& origin) {
  if (origin.pool() != 0) return &ownerOfTensor(definitions, origin);
  const Framework* caller = callerOfDriver(definitions, origin);
  if (caller == nullptr || !caller->isPoolKnownByLibrary) return nullptr;
  return hasRecordedPool(definitions, *caller) ? caller : nullptr;
}

const Framework* frameworkOfPackage(const std::string& package) {
  for (const Framework* framework : frameworks()) {
    if (std::ranges::count(framework->packages, package) != 0) return framework;
  }
  return nullptr;
}

Bytes stateBytesOf(const Model& model) {
  const Framework& framework = frameworkOf(model);
  const auto copies =
      framework.stateCopiesOf != nullptr ? framework.stateCopiesOf(model) : std::nullopt;
  return copies ? Bytes(model.trainedBytes * *copies) : std::nullopt;
}

bool hasOption(const Model& model, const char* option) { return contains(model.options, option); }

bool stepTakesScratch(const Model& model, const Facts& facts) {
  const auto takesScratch = frameworkOf(model).stepTakesScratch;
  return takesScratch != nullptr && takesScratch(model, facts);
}

const Framework* frameworkThat(Code code, std::string_view file, std::string_view function) {
  for (const Framework* framework : frameworks()) {
    if (framework->hasCode(code, file, function)) return framework;
  }
  return nullptr;
}

const Framework* frameworkThat(Code code, const Stack& stack) {
  for (const Frame& frame : stack) {
    if (const Framework* framework = frameworkThat(code, frame.file, frame.function))
      return framework;
  }
  return nullptr;
}

bool hasHolderIn(Code code, const Facts& facts) {
  return std::ranges::any_of(facts.holders,
                             [&](const Holder& holder) { return isIn(code, holder.stack); });
}

bool leaksIn(std::string_view function, const Facts& facts) {
  return facts.leak && std::ranges::any_of(facts.leak->lines, [&](const LeakingLine& line) {
           return std::ranges::count(line.stack, function, &Frame::function) != 0;
         });
}

bool mayHaveGradientsOn(const Facts& facts) {
  const auto used = frameworksInUse(facts);
  return (used.empty() || std::ranges::any_of(used, &Framework::hasGradientsOn)) &&
         std::ranges::none_of(used, &Framework::onlyInfers) &&
         !isIn(Code::TurnsOffGradients, stackOfError(facts));
}

void addRole(const PythonFrame& frame, CodeRole& role) {
  if (role.module == nullptr && frame.module != 0) role.module = &frame;
  // Without a library of layers, weights are plain arrays from a function such as init_params.
  role.makesParameters |=
      frame.function.starts_with("init") && containsAny(frame.function, {"param", "weight"});
  for (const Framework* framework : frameworks()) {
    if (framework->addRole != nullptr) framework->addRole(frame, role);
  }
}

Fix growOnDemand(const Framework& framework, const char* variable, const char* value) {
  return {tr("Let {framework} take memory only as it needs it.", framework.name),
          {{{variable, value}}}};
}

Fix emptyContainer(const Text& variable, const char* toHost) {
  return {
      tr("Do not keep GPU arrays in {variable}: store copies on the host ({code}), or empty it "
         "after each use.",
         variable, toHost)};
}

std::optional<Fix> fixFor(const Framework* framework, Remedy remedy, const Facts& facts,
                          const RemedyDetails& details) {
  if (framework == nullptr || framework->fixFor == nullptr) return std::nullopt;
  return framework->fixFor(remedy, details, facts);
}

const Framework* frameworkWith(Remedy remedy, const Facts& facts) {
  const auto found = std::ranges::find_if(frameworks(), [&](const Framework* framework) {
    return fixFor(framework, remedy, facts).has_value();
  });
  return found != frameworks().end() ? *found : nullptr;
}

std::vector<const Framework*> frameworksInUse(const Facts& facts) {
  const ErrorReport& error = facts.error();
  const bool hasPoolRefused = facts.poolOwner != nullptr && facts.poolOwner != &kPyTorch &&
                              facts.failure && facts.failure->isTensorRefusal;
  // Two frameworks may print the same words for their pools.
  const bool isMessageOfPool = error.framework != nullptr && !error.framework->poolLibrary.empty();
  const Framework* named = hasPoolRefused && isMessageOfPool ? nullptr : error.framework;
  std::vector<const Framework*> used;
  for (const Framework* framework : frameworks()) {
    const auto isOnStack = [&](const std::string& package) {
      return isInPackage(stackOfError(facts), package);
    };
    if ((hasPoolRefused && framework == facts.poolOwner) || framework == named ||
        std::ranges::count(error.tools, framework) != 0 ||
        std::ranges::any_of(framework->packages, isOnStack))
      used.push_back(framework);
  }
  return used;
}

bool onlyInfers(const Facts& facts) {
  return std::ranges::any_of(frameworksInUse(facts), &Framework::onlyInfers);
}

std::optional<Fix> fixFor(Remedy remedy, const Facts& facts, const RemedyDetails& details) {
  for (const Framework* framework : frameworksInUse(facts)) {
    if (auto fix = fixFor(framework, remedy, facts, details)) return fix;
  }
  return std::nullopt;
}

std::optional<Fix> fixForPool(Remedy remedy, const Facts& facts, const RemedyDetails& details) {
  auto fix = fixFor(remedy, facts, details);
  return fix ? fix : fixFor(&poolOwner(facts), remedy, facts, details);
}

Fix fixOr(const Text& otherwise, Remedy remedy, const Facts& facts, const RemedyDetails& details) {
  const auto fix = frameworksInUse(facts).empty() || facts.poolOwner != nullptr
                       ? fixForPool(remedy, facts, details)
                       : fixFor(remedy, facts, details);
  return fix.value_or(Fix{otherwise});
}

const Framework* frameworkOfLibrary(const Module& module) {
  const auto found = std::ranges::find(frameworks(), module.soname, &Framework::cudaLibrary);
  return found != frameworks().end() && !module.soname.empty() ? *found : nullptr;
}

const Stack& stackOfError(const Facts& facts) {
  static const Stack none;
  return facts.failure ? facts.failure->stack : facts.raised ? facts.exception()->stack : none;
}

}  // namespace cuwhy
