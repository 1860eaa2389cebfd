// vLLM, which plans its memory before it takes any, and refuses to start if the plan does not fit.
#include <cmath>

#include "base/text_lines.h"
#include "errors/device_messages.h"
#include "errors/launchers.h"
#include "errors/messages.h"
#include "frameworks/frameworks.h"

namespace cuwhy {

namespace {

bool readTakenShare(const SearchText& /*text*/, const SearchText& around, ErrorReport& report) {
  const SearchText figures = around.after("Free memory on device").after("(");
  const auto inBytes = [](std::optional<double> gibibytes) {
    return gibibytes < 4096 && gibibytes ? Bytes(static_cast<uint64_t>(*gibibytes * kGiB))
                                         : std::nullopt;
  };
  report.framework = &kVllm;
  report.free = inBytes(figures.leadingNumber());
  report.total = inBytes(figures.after("/").leadingNumber());
  return true;
}

bool readSmallCache(const SearchText& /*text*/, const SearchText& around, ErrorReport& report) {
  report.framework = &kVllm;
  for (const char* lead : {"stored in KV cache (", "maximum model length is"}) {
    if (!report.longestSequence) report.longestSequence = around.after(lead).leadingNumber();
  }
  report.wantedSequence = around.after("max seq len (").leadingNumber();
  // The cache is in proportion to the length, and is made of blocks of 16 tokens.
  const Bytes needed = around.sizeBefore("KV cache is needed");
  const Bytes available = around.after("available KV cache memory (").leadingSize();
  if (!report.longestSequence && report.wantedSequence && available && available < needed) {
    const double share = static_cast<double>(*available) / static_cast<double>(*needed);
    report.longestSequence = std::floor(*report.wantedSequence * share / 16) * 16;
  }
  return true;
}

bool isInAny(const Stack& stack, std::initializer_list<const char*> functions) {
  return std::ranges::any_of(stack, [&](const Frame& frame) {
    return std::ranges::count(functions, frame.function) != 0;
  });
}

// It tries the largest batch and its graphs, to see how much is left for the cache. The share of
// the GPU has no effect on these trials.
bool isProfiling(const Stack& stack) {
  return isInAny(stack, {"profile_run", "profile_cudagraph_memory"});
}

bool isMakingCache(const Stack& stack) {
  return std::ranges::any_of(
             stack, [](const Frame& frame) { return contains(frame.function, "kv_cache"); }) &&
         !isProfiling(stack);
}

Text serveWithLess(const Stack& stack) {
  Text lowerShare;
  if (!isProfiling(stack))
    lowerShare = tr("Lower --gpu-memory-utilization, which leaves more for activations.");
  if (isInAny(stack, {"profile_cudagraph_memory", "capture_model"}))
    return sentences(
        {tr("It failed while it made CUDA graphs: pass --enforce-eager."), lowerShare});
  if (isInAny(stack, {"_dummy_sampler_run"}))
    return sentences(
        {tr("It failed in a trial of the most requests at once: lower --max-num-seqs."),
         lowerShare});
  // A log may lack the frames that tell.
  if (stack.empty())
    return sentences({lowerShare, tr("If it failed as it started, lower --max-num-seqs or pass "
                                     "--enforce-eager.")});
  if (!isProfiling(stack)) return lowerShare;
  // Without chunked prefill, that batch is at least as long as the longest sequence.
  return tr(
      "It failed before the KV cache was made, in a trial of the largest batch: lower "
      "--max-num-batched-tokens. If prefill is not chunked, lower --max-model-len to match.");
}

std::optional<Fix> vllmFix(Remedy remedy, const RemedyDetails& details, const Facts& facts) {
  if (remedy == Remedy::ResizeUpFrontBlock)
    return Fix{tr("Lower gpu_memory_utilization until the KV cache takes {size} at most.",
                  Size{details.bytes}),
               {{}, {{"cache_bytes", static_cast<double>(details.bytes)}}}};
  if (remedy == Remedy::LowerOwnLimit)
    return Fix{tr("Pass --gpu-memory-utilization {fraction:.2f}, which fits beside what is in use.",
                  details.fraction),
               {{}, {{"fraction", details.fraction}}}};
  if (remedy == Remedy::RaiseOwnLimit)
    return Fix{
        tr("Raise --gpu-memory-utilization towards 0.95, use a quantised model, or split it with "
           "--tensor-parallel-size.")};
  if (remedy == Remedy::ShortenSequence)
    return Fix{tr("Pass --max-model-len {length} or less.", details.count),
               {{}, {{"size", static_cast<double>(details.count)}}}};
  if (remedy != Remedy::UseLess) return std::nullopt;
  if (details.activity == Activity::Loading)
    return Fix{tr("Use a smaller or quantised model, or split it with --tensor-parallel-size.")};
  return Fix{serveWithLess(stackOfError(facts))};
}

}  // namespace

const Framework kVllm{
    .name = "vLLM",
    .packages = {"vllm"},
    .messages =
        {{"on startup is less than desired", 7, ErrorKind::ServerShareTaken, readTakenShare},
         {"No available memory for the cache blocks", 7, ErrorKind::ServerCacheTooSmall,
          readSmallCache},
         {"that can be stored in KV cache", 7, ErrorKind::ServerCacheTooSmall, readSmallCache},
         {"larger than the available KV cache", 7, ErrorKind::ServerCacheTooSmall, readSmallCache},
         {"Error in memory profiling", 7, ErrorKind::ServerShareTaken, readTakenShare},
         {"WorkerProc initialization failed", 0, ErrorKind::HidesCause},
         {"Engine core initialization failed", 0, ErrorKind::HidesCause},
         errorOrWarning("required GPUs exceeds the total number", 6, ErrorKind::InvalidDevice),
         errorOrWarning("larger than the number of available GPUs", 6, ErrorKind::InvalidDevice),
         unavailable("Failed to infer device type"),
         errorOrWarning("Minimum capability:", 7, ErrorKind::NeedsLaterGpu, readLeastCapability),
         errorOrWarning("Min capability:", 7, ErrorKind::NeedsLaterGpu, readLeastCapability),
         ofChild("EngineDeadError"),
         ofChild("Engine core initialization failed"),
         ofChild("Engine process failed to start"),
         ofChild("WorkerProc initialization failed")},
    .logSigns = {"vllm/engine", "vllm/v1/", "vllm/worker", "vllm/model_executor",
                 "vllm/entrypoints", "vllm.entrypoints", "vllm serve", "when warming up sampler"},
    .gpuWords = {.workerEndings = {"Engine core initialization failed", "EngineDeadError",
                                   "Engine process failed to start"}},
    .frames = {{"/vllm/", "load_model", Activity::Loading},
               {"/vllm/", "create_weights", Activity::Loading},
               {"/vllm/", "process_weights", Activity::Loading},
               {"/vllm/", "profile_run", Activity::WarmingUp},
               {"/vllm/", "profile_cudagraph_memory", Activity::WarmingUp},
               {"/vllm/", "_dummy_", Activity::WarmingUp},
               {"/vllm/", "capture", Activity::WarmingUp},
               {"/vllm/", "_allocate_kv_cache", Activity::WarmingUp},
               {"/vllm/", "initialize_kv_cache", Activity::WarmingUp}},
    .code = {{Code::WaitsForChild, "/vllm/v1/engine/core_client.py"},
             {Code::WaitsForChild, "/vllm/v1/engine/utils.py"},
             {Code::WaitsForChild, "/vllm/v1/engine/async_llm.py"},
             {Code::WaitsForChild, "/vllm/v1/executor/multiproc_executor.py"},
             {Code::WaitsForChild, "/vllm/executor/multiproc_worker_utils.py"},
             {Code::WaitsForChild, "/vllm/engine/multiprocessing/client.py"},
             {Code::WaitsForChild, "/vllm/entrypoints/openai/api_server.py"}},
    .onlyInfers = true,
    .isServer = true,
    .makers = {{"/gpu_model_runner.py", "_allocate_kv_cache", Category::KvCache},
               {"/vllm/worker/cache_engine.py", "_allocate_kv_cache", Category::KvCache},
               {"/attn_utils.py", "_allocate_kv_cache", Category::KvCache},
               {"/attn_utils.py", "allocate_kv_cache", Category::KvCache},
               {"/utils.py", "allocate_kv_cache", Category::KvCache},
               {"/model_loader/base_loader.py", "load_model", Category::Parameter},
               {.file = "model_runner.py",
                .function = "capture_model",
                .name = "CUDA graphs",
                .hasOwnPool = true}},
    .upFront = Framework::UpFront::Cache,
    .isUpFrontCall = isMakingCache,
    .defaultShares = {0.9},
    .fixFor = vllmFix};

}  // namespace cuwhy
