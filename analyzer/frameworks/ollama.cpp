// ollama, which runs llama.cpp with settings of its own.
#include "errors/device_messages.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

std::optional<Fix> ollamaFix(Remedy remedy, const RemedyDetails& /*details*/,
                             const Facts& /*facts*/) {
  if (remedy != Remedy::UseLess) return std::nullopt;
  return Fix{
      tr("Put fewer layers on the GPU with ollama's num_gpu, or shorten the context with num_ctx. "
         "If it misjudges what fits, OLLAMA_GPU_OVERHEAD keeps that many bytes free.")};
}

}  // namespace

const Framework kOllama{
    .name = "ollama",
    .messages = {{"memory layout cannot be allocated", 4, ErrorKind::ModelDoesNotFit},
                 unavailable("no compatible GPUs were discovered"),
                 {"CUDA GPU is too old", 3, ErrorKind::NeedsLaterGpu}},
    .logSigns = {"ollama run", "ollama[", "ollama/", "/ollama", "ollama serve", "ollama.exe",
                 "llama runner", "model runner has unexpectedly", "memory layout cannot be"},
    .gpuWords = {.workerEndings = {"runner process has terminated",
                                   "runner process no longer running",
                                   "runner has unexpectedly stopped"}},
    .onlyInfers = true,
    .keepsKvCache = true,
    .fixFor = ollamaFix};

}  // namespace cuwhy
