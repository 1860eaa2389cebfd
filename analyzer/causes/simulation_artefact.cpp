// A simulated job failed after it asked for a call or a library that the simulator lacks.
#include "causes/causes.h"
#include "causes/phrases.h"
#include "facts/exceptions.h"

namespace cuwhy {

namespace {

// These have no stand-in, and may give up without asking the simulator for anything by name.
std::optional<Verdict> findRealLibraryError(const Facts& facts) {
  const Exception* exception = facts.exception();
  if (!facts.isSimulated() || facts.failure || exception == nullptr) return std::nullopt;
  for (const auto& [library, error] : {std::pair{"cuFFT", "CUFFT_"},
                                       {"cuSOLVER", "CUSOLVER_STATUS"},
                                       {"cuSPARSE", "cusparseCreate"},
                                       {"cuDNN 8", "CUDNN_STATUS_NOT_INITIALIZED"}}) {
    if (exception->message.find(error) == std::string::npos) continue;
    return Verdict{"simulation-artefact",
                   Confidence::Likely,
                   std::string("the simulator lacks ") + library,
                   {"The job raised " + exception->headline()},
                   {{"Run the job on a real GPU."}}};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Verdict> findSimulationArtefact(const Facts& facts) {
  if (auto verdict = findRealLibraryError(facts)) return verdict;
  if (facts.missingCalls.empty() || facts.ending.state != Ending::State::Failed) {
    return std::nullopt;
  }
  // Any other recorded failure is the job's own, and would have happened on a GPU too.
  if (facts.failure && facts.failure->call.statusName().find("SUPPORTED") == std::string::npos &&
      facts.failure->call.statusName() != "cudaErrorNotSupported" &&
      facts.failure->call.statusName() != "CUBLAS_STATUS_NOT_INITIALIZED") {
    return std::nullopt;
  }
  const bool isSure =
      facts.failure || !facts.peak || (facts.raised && blamesGpu(*facts.exception()));
  Verdict verdict{"simulation-artefact", isSure ? Confidence::Likely : Confidence::Possible,
                  "the simulator lacks " + facts.missingCalls.back()};
  for (const std::string& call : facts.missingCalls) {
    verdict.evidence.push_back("The job asked for " + call +
                               " and was told that it is not supported.");
  }
  verdict.evidence.push_back("It then " + describeEnding(facts.ending) + ".");
  if (!isSure) verdict.alternatives = {"not-cuda"};
  verdict.fixes.push_back(
      {facts.missingCalls.back() == "cuGetExportTable"
           ? "NVIDIA's own runtime cannot start on the simulator. If the program links it "
             "statically, build it with -cudart shared; otherwise run on a real GPU."
           : "Run the job on a real GPU, or without the part that needs this call."});
  return verdict;
}

}  // namespace cuwhy
