// Something on the GPU failed and no cause fits. This says what is known, and what was ruled out.
#include <cuda.h>

#include "causes/gemm_narrow_rules.h"
#include "causes/gemm_rules.h"
#include "causes/rule.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

// The optimizer's state is there from this step on, and from then all steps should be alike.
constexpr uint64_t kFirstSteadyStep = 2;

void addLibraries(const Facts& facts, std::initializer_list<std::string_view> names,
                  Texts& evidence) {
  for (const std::string_view name : names) {
    for (const Library& library : facts.libraries) {
      if (library.name != name) continue;
      const Text version = library.version.empty() ? tr("unknown") : verbatim(library.version);
      evidence.push_back(name == "driver" ? tr("The driver's CUDA version is {version}, in {path}.",
                                               version, library.path)
                                          : tr("The {library} version is {version}, in {path}.",
                                               library.name, version, library.path));
    }
  }
}

void explainOddRefusal(const Facts& facts, Finding& finding) {
  const Bytes requested = facts.failure->requested;
  const Memory memory = facts.memory.value_or(Memory{});
  finding.showsMemory = true;
  if (memory.total)
    finding.evidence.push_back(tr("The job held only {size} of the GPU's {total}.",
                                  Size{memory.jobBytes()}, Size{*memory.total}));
  if (facts.failure->call.api == format::Api::Framework) {
    finding.evidence.push_back(tr("{framework} refused this by itself, without asking the driver.",
                                  poolOwner(facts).name));
    addFix(finding, fixFor(&poolOwner(facts), Remedy::RaiseOwnLimit, facts));
  } else if (requested && memory.free >= requested) {
    finding.evidence.push_back(
        tr("The driver refused although it had {free} free.", Size{*memory.free}));
    finding.fixes = {
        {tr("Look for a limit outside the GPU: ulimit -v, the host's own memory, or a share of the "
            "GPU that MPS or a container sets.")}};
  } else if (memory.free && facts.failure->call.name.find("Launch") != std::string::npos) {
    finding.evidence.push_back(
        tr("The launch needed more than the {free} that was free.", Size{*memory.free}));
    finding.fixes = {
        {tr("Each thread that the GPU can run gets a stack, so look for large local arrays or deep "
            "recursion in this kernel.")}};
  } else {
    if (memory.free && memory.unexplained)
      finding.evidence.push_back(
          tr("Another {size} was in use outside its allocations.", Size{*memory.unexplained}));
    finding.fixes = {{tr("Run nvidia-smi to see who else is on this GPU.")}};
  }
}

void explainGemm(const Facts& facts, Finding& finding) {
  const RecordedCall& call = facts.gemm->call;
  const auto& operands = facts.gemm->operands;
  Texts& evidence = finding.evidence;
  const auto broken = findBrokenRules(call, gpuOfFailure(facts));
  evidence.push_back(broken.empty()
                         ? describeLegalGemm(call)
                         : tr("The call had {arguments}. That status is not for it, but {problem}.",
                              describeGemm(call), broken.front().problem));
  if (!operands.empty() &&
      std::ranges::count(operands, Operand::State::Live, &Operand::state) == std::ssize(operands))
    evidence.push_back(tr("Each operand is alive, on this GPU, and within its allocation."));
  addLibraries(facts, {"cublas", "cublasLt"}, evidence);
  if (doCublasVersionsAgree(facts.processes[facts.failure->process]))
    evidence.push_back(tr("The libraries agree with each other."));
  if (call.detail.freeBytes != format::kUnknown)
    evidence.push_back(tr("The context showed no earlier fault."));
  finding.fixes = {
      {findUnreadDescriptors(call).empty() && !hasScaledInputs(call)
           ? tr("Run `cuwhy repro -o repro.cpp` for this call as a program of its own. If that "
                "fails too, the installation is at fault, not the job.")
           : tr("Run the job with CUBLASLT_LOG_LEVEL=1, and cuBLASLt says what it objects to.")}};
}

Fix whatToRunNext(const Facts& facts) {
  const ErrorReport& error = facts.error();
  if (error.is(ErrorKind::MixedDevices))
    return {
        tr("Move the model and all its inputs to one device with .to(device), and call .cpu() "
           "before NumPy.")};
  if (error.is(ErrorKind::OtherGpuApi))
    return {
        tr("This error is not CUDA's, and cuwhy covers only CUDA. If it is about memory, try a "
           "smaller batch, input or model.")};
  if (error.is(ErrorKind::HidesCause))
    return {
        tr("That line says only that a worker ended. Give cuwhy the server's whole log, which has "
           "the worker's own error.")};
  if (isBareLibraryError(facts) && !error.is(ErrorKind::NamesGpu) && !error.is(ErrorKind::GpuError))
    return {
        tr("That line does not name the GPU, or show where it arose. Give cuwhy the whole log, "
           "with its traceback.")};
  if (error.libraryStatus.starts_with("nccl"))
    return {tr("Run again with NCCL's log on, and read its first WARN line."),
            {{{"NCCL_DEBUG", "INFO"}}}};
  if (error.is(ErrorKind::LibraryRefusedInput))
    return {
        tr("The library refused the input's size, type or layout. Try a smaller or contiguous "
           "input, float32, or the same call on the CPU.")};
  const bool isOfCapture = facts.failure && !facts.failure->call.isCublas() &&
                           facts.failure->call.status >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED &&
                           facts.failure->call.status <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
  if (isOfCapture)
    return {
        tr("A CUDA graph was being captured, and that allows no synchronisation or copy to the "
           "host. Run once without CUDA graphs.")};
  if (failedWith(facts, {"PEER_ACCESS_UNSUPPORTED", "PeerAccessUnsupported", "TOO_MANY_PEERS",
                         "TooManyPeers"}))
    return {tr("Run without direct copies between the GPUs."), {{{"NCCL_P2P_DISABLE", "1"}}}};
  return {
      tr("Run `cuwhy doctor` to check the driver and the libraries. Then run the job with "
         "CUDA_LAUNCH_BLOCKING=1, so that a kernel fails on its own line.")};
}

Finding explainFailure(const Facts& facts, const Failure& failure) {
  const CallResult& call = failure.call;
  Finding finding{Confidence::Possible, describeResult(call)};
  Texts& evidence = finding.evidence;
  if (failure.inner) evidence.push_back(tr("Inside it, {result}.", describeResult(*failure.inner)));
  for (const FailedCall& other : failure.otherFailures)
    evidence.push_back(tr("Around the same time, {result}.", describeResult(other)));
  if (failure.isRefusal()) {
    explainOddRefusal(facts, finding);
  } else if (facts.gemm) {
    explainGemm(facts, finding);
  } else if (call.device == format::kNoDevice || call.api == format::Api::Runtime) {
    addLibraries(facts, {"driver", "cudart"}, evidence);
    if (const auto visible = visibleDevices(facts))
      evidence.push_back(tr("CUDA_VISIBLE_DEVICES is '{value}'.", *visible));
    if (!facts.gpus.empty())
      evidence.push_back(trn(facts.gpus.size(), "The job sees {n} GPU.", "The job sees {n} GPUs."));
  }
  evidence.push_back(tr("The job {ended}.", describeEnding(facts.ending)));
  if (finding.fixes.empty()) finding.fixes = {whatToRunNext(facts)};
  return finding;
}

// For an error of which only the words are known.
Finding quoteError(const Facts& facts) {
  const std::string headline = facts.exception()->headline();
  Finding finding{Confidence::Possible, facts.coverage.run ? tr("the job raised {error}", headline)
                                                           : tr("the job said {error}", headline)};
  const std::string status =
      facts.failure ? facts.failure->call.statusName() : facts.error().libraryStatus;
  if (!status.empty())
    finding.evidence.push_back(tr("Its status is {status}, which has several causes.", status));
  if (facts.coverage.run) finding.evidence.push_back(tr("No call that cuwhy records had failed."));
  if (facts.error().is(ErrorKind::GpuError) || facts.error().is(ErrorKind::AboutGpu) ||
      facts.error().is(ErrorKind::HidesCause) || isBareLibraryError(facts))
    finding.fixes = {whatToRunNext(facts)};
  return finding;
}

}  // namespace

Answer rules::unknown(const Facts& facts) {
  if (facts.raised && (!facts.coverage.run || !facts.failure)) return quoteError(facts);
  if (facts.failure) return explainFailure(facts, *facts.failure);
  const Text ended = describeEnding(facts.ending);
  Finding finding{Confidence::Possible, tr("the job {ended}", ended)};
  for (const ProcessFacts& process : facts.processes) {
    if (!diedInCuda(process)) continue;
    const std::string& call = process.callsInFlight.front();
    finding.summary = tr("the job {ended} inside {call}", ended, call);
    finding.evidence.push_back(
        tr("Process {pid} entered {call}, which never returned.", process.pid, call));
    finding.fixes = {{tr("Check the host pointers and handles that this call is given.")}};
  }
  return finding;
}

Answer rules::mayHaveAnotherLimit(const Shortage& shortage) {
  if (!shortage.leftMuchFree()) return No{"no more was free than a driver keeps back"};
  return Finding{
      .evidence = {tr("That much is seldom left free, so something else may limit this job too.")}};
}

Answer rules::mayHaveCrashedOtherwise(const Facts& facts) {
  return suspectIf(facts.failure && diedInCuda(facts.processes[facts.failure->process]),
                   "no crash inside a later call followed a failure");
}

Answer rules::differsFromEarlierSteps(const Shortage& shortage) {
  const auto& position = shortage.facts.position;
  if (!position || (position->step.value_or(0) <= kFirstSteadyStep && !position->isPastCounting) ||
      position->phase == Phase::Evaluation)
    return No{"no earlier step like this one has fitted"};
  return Finding{.evidence = {tr("Earlier steps fitted, but no line leaks or asks for more than "
                                 "before, so this part of the job differs.")}};
}

}  // namespace cuwhy
