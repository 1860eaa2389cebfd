// Something on the GPU failed and no cause fits. This says what is known, and what was ruled out.
#include <fmt/core.h>

#include "causes/causes.h"
#include "causes/gemm_rules.h"
#include "causes/phrases.h"
#include "common/size.h"
#include "facts/statuses.h"

namespace cuwhy {
namespace {

void addLibraries(const Facts& facts, std::initializer_list<std::string_view> names,
                  Verdict& verdict) {
  for (const std::string_view name : names) {
    for (const Library& library : facts.libraries) {
      if (library.name != name) continue;
      verdict.evidence.push_back(
          fmt::format("The {} is {}, in {}.",
                      name == "driver" ? "driver's CUDA version" : library.name + " version",
                      library.version.empty() ? "unknown" : library.version, library.path));
    }
  }
}

void explainRefusal(const Facts& facts, const RecordedCall& refusal, Verdict& verdict) {
  if (allocatesHostMemory(refusal)) {
    verdict.evidence.emplace_back("That call takes the host's memory, not the GPU's.");
    verdict.alternatives = {"pinned-host-memory"};
    return;
  }
  const Bytes requested = facts.failure->requested;
  const auto& memory = facts.memory;
  if (memory && memory->total && requested > memory->total) {
    verdict.evidence.push_back(
        fmt::format("The request, {}, is far larger than the GPU; its size may be corrupt.",
                    formatSize(*requested)));
    verdict.alternatives = {"giant-allocation"};
    return;
  }
  if (memory && memory->total) {
    verdict.evidence.push_back(fmt::format("The job held only {} of the GPU's {}.",
                                           formatSize(memory->jobBytes()),
                                           formatSize(*memory->total)));
  }
  if (refusal.api == format::Api::Framework) {
    verdict.evidence.emplace_back("PyTorch refused this by itself, without asking the driver.");
    verdict.alternatives = {"framework-limit"};
    verdict.fixes.push_back(
        {"Look for a limit such as torch.cuda.set_per_process_memory_fraction."});
    return;
  }
  if (memory && memory->free && requested && memory->free >= requested) {
    verdict.evidence.push_back("The driver refused although it had " + formatSize(*memory->free) +
                               " free.");
    return;
  }
  if (memory && memory->free && memory->unexplained) {
    verdict.evidence.push_back(fmt::format("Another {} was in use outside its allocations.",
                                           formatSize(*memory->unexplained)));
  }
  verdict.alternatives = {"other-processes", "gpu-too-small"};
  verdict.fixes.push_back({"Run nvidia-smi to see who else is on this GPU."});
}

void explainFailure(const Facts& facts, const Failure& failure, Verdict& verdict) {
  const RecordedCall& call = failure.call;
  verdict.summary = describeResult(call);
  if (failure.inner) {
    verdict.evidence.push_back("Inside it, " + describeResult(*failure.inner) + ".");
  }
  for (const std::string& other : failure.otherFailures) {
    verdict.evidence.push_back("Around the same time, " + other + ".");
  }

  if (const RecordedCall* refusal = failure.refusal()) {
    explainRefusal(facts, *refusal, verdict);
  } else if (isSticky(call) || (failure.inner && isSticky(*failure.inner))) {
    verdict.evidence.emplace_back(
        "That error comes from a kernel that was launched earlier, not from this call.");
    verdict.alternatives = {"earlier-device-fault"};
    verdict.fixes.push_back(
        {"Run again with launches made synchronous, so that the faulty one fails itself.",
         {{"CUDA_LAUNCH_BLOCKING", "1"}}});
  } else if (isCheckableGemm(call)) {
    verdict.evidence.push_back("The call had " + describeGemm(call) + ".");
    if (findBrokenRules(call).empty()) {
      verdict.evidence.emplace_back(
          "Its operations, sizes, leading dimensions and pointers break no documented rule.");
    }
    addLibraries(facts, {"cublas", "cublasLt"}, verdict);
    verdict.alternatives = {"library-mismatch", "gemm-unsupported-types", "gemm-bad-operand",
                            "earlier-device-fault"};
  } else if (facts.isSimulated() && call.name.starts_with("cuLaunch") &&
             call.integer("gridDimX") == 0) {
    verdict.evidence.emplace_back(
        "Its grid is empty, as it is when a count is read back from a simulated GPU.");
    verdict.alternatives = {"simulation-artefact"};
  } else if (call.device == format::kNoDevice || call.api == format::Api::Runtime) {
    addLibraries(facts, {"driver", "cudart"}, verdict);
    const auto& environment = facts.processes[failure.process].environment;
    if (const auto visible = environment.find("CUDA_VISIBLE_DEVICES");
        visible != environment.end()) {
      verdict.evidence.push_back("CUDA_VISIBLE_DEVICES is '" + visible->second + "'.");
    }
    if (!facts.gpus.empty()) {
      verdict.evidence.push_back("The job sees " + countOf(facts.gpus.size(), "GPU") + ".");
    }
    verdict.alternatives = {"driver-too-old", "no-device", "invalid-device", "fork-after-init",
                            "not-cuda"};
  }
}

}  // namespace

Verdict describeUnknown(const Facts& facts) {
  Verdict verdict{"unknown", Confidence::Possible, "the job " + describeEnding(facts.ending)};
  if (facts.runtimeAndOlderDriver && facts.ending.state == Ending::State::Failed) {
    const auto& [runtime, driver] = *facts.runtimeAndOlderDriver;
    verdict.summary += fmt::format(", and its CUDA runtime ({}) is newer than the driver ({})",
                                   runtime.version, driver.version);
    verdict.evidence = {fmt::format(
        "The runtime in {} refuses to start on a driver of an older major.", runtime.path)};
    verdict.fixes = {
        {fmt::format("Update the NVIDIA driver, or use a build for CUDA {}.", driver.version)}};
    verdict.alternatives = {"driver-too-old", "not-cuda"};
  } else if (facts.failure) {
    explainFailure(facts, *facts.failure, verdict);
    verdict.evidence.push_back("The job " + describeEnding(facts.ending) + ".");
  } else if (const Exception* exception = facts.exception()) {
    verdict.summary = "the job raised " + exception->headline();
    verdict.evidence = {"No call that cuwhy records had failed."};
    if (exception->message.find("not implemented for") != std::string::npos) {
      verdict.alternatives = {"dtype-not-implemented"};
    }
  } else {
    for (const ProcessFacts& process : facts.processes) {
      if (!process.diedOfSignal || process.callsInFlight.empty()) continue;
      verdict.summary = fmt::format("the job {} inside {}", describeEnding(facts.ending),
                                    process.callsInFlight.front());
      verdict.evidence.push_back(fmt::format("Process {} entered {}, which never returned.",
                                             process.pid, process.callsInFlight.front()));
      verdict.alternatives = {"not-cuda"};
      verdict.fixes = {{"Check the host pointers and handles that this call is given."}};
    }
  }
  return verdict;
}

}  // namespace cuwhy
