#include "causes/queries.h"

#include <algorithm>
#include <csignal>
#include <set>

#include "facts/statuses.h"
#include "frameworks/frameworks.h"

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

bool doCublasVersionsAgree(const ProcessFacts& process) {
  std::set<std::string> blas;
  std::set<std::string> lt;
  for (const Library& library : process.libraries) {
    if (library.name == "cublas") blas.insert(library.version);
    if (library.name == "cublasLt") lt.insert(library.version);
  }
  return !blas.empty() && blas == lt && !blas.contains("");
}

std::optional<int> bareCublasStatus(const Facts& facts) {
  const bool isBare = facts.failure && facts.failure->call.isCublas() && !facts.failure->record &&
                      !facts.coverage.driver;
  return isBare ? std::optional(facts.failure->call.status) : std::nullopt;
}

bool wasRefusedMemory(const Facts& facts) { return facts.failure && facts.failure->isRefusal(); }

bool wasRefusedHostMemory(const Facts& facts) {
  if (!wasRefusedMemory(facts)) return false;
  const Failure& failure = *facts.failure;
  if (const RecordedCall* call = failure.refusal()) return allocatesHostMemory(*call);
  return failure.call.name.find("Host") != std::string::npos ||
         (!failure.requested && isIn(Code::PinsMemory, failure.stack));
}

bool libraryGaveUp(const Facts& facts) {
  return !facts.coverage.run && !facts.failure && facts.error().is(ErrorKind::LibraryCannotStart);
}

bool isShortOfUnseenMemory(const Facts& facts) {
  const ErrorReport& error = facts.error();
  return !facts.coverage.driver && !wasRefusedHostMemory(facts) &&
         (wasRefusedMemory(facts) || error.is(ErrorKind::AssertionForRefusal) ||
          error.is(ErrorKind::ModelDoesNotFit) || error.is(ErrorKind::SaysNoMemory));
}

bool isBareLibraryError(const Facts& facts) {
  constexpr std::array kGeneralTypes{"RuntimeError", "LogicError", "SystemError"};
  const Exception* exception = facts.exception();
  if (facts.coverage.run || exception == nullptr || !exception->stack.empty() ||
      facts.error().is(ErrorKind::SameOnCpu))
    return false;
  return std::ranges::count(kGeneralTypes, exception->type) != 0 ||
         std::ranges::any_of(frameworks(), [&](const Framework* framework) {
           return std::ranges::count(framework->exceptions, exception->type) != 0;
         });
}

bool gainedMuchUnseen(const Facts& facts) {
  return facts.memory && facts.losses.bytesGainedUnseen > facts.memory->jobBytes() / 10;
}

bool diedInCuda(const ProcessFacts& process) {
  return process.diedOfSignal && !process.callsInFlight.empty();
}

bool hasCrashed(const ProcessFacts& process) {
  constexpr std::array kCrashes{SIGSEGV, SIGBUS, SIGILL, SIGFPE};
  return diedInCuda(process) || std::ranges::count(kCrashes, process.signal.value_or(0)) != 0;
}

}  // namespace cuwhy
