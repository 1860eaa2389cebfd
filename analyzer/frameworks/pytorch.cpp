// PyTorch: its messages, what its frames mean, its optimizers, and its settings.
#include "frameworks/pytorch.h"

#include <cuda.h>
#include <fmt/core.h>

#include <regex>
#include <sstream>

#include "base/text_lines.h"
#include "common/settings.h"
#include "errors/messages.h"
#include "frameworks/tensor_makers.h"

namespace cuwhy {
namespace {

constexpr std::string_view kDdpFile = "/torch/nn/parallel/distributed.py";
constexpr const char* kFsdpGathered = "FSDP all-gather";

// Up to 2.0 the figures are in brackets, and from 2.1 in sentences.
bool readPyTorch(const SearchText& whole, const SearchText& around, ErrorReport& report) {
  if (around.hasAny({"MPS backend", "DefaultCPUAllocator", "HIP out of", "XPU out of"}))
    return false;
  const SearchText text = whole.after("Tried to allocate").before("Tried to allocate");
  setRefused(report, &kPyTorch,
             text.startsWith("more than 1EB") ? uint64_t{1} << 60 : text.leadingSize());
  if (!report.requested) return false;
  report.device = deviceAfter(text, "GPU");
  report.total =
      plausible(firstOf({text.sizeBefore("total capacity"), text.after("capacity of").leadingSize(),
                         text.after("capacty of").leadingSize()}));
  report.free = plausible(firstOf({text.sizeBefore("is free"), text.sizeBefore("free")}));
  report.live = plausible(
      firstOf({text.sizeBefore("already allocated"), text.sizeBefore("is allocated by")}));
  report.reserved = plausible(text.sizeBefore("reserved in total"));
  // What versions before 1.4 call cached is the idle part alone.
  if (const Bytes idle =
          plausible(firstOf({text.sizeBefore("is reserved by"), text.sizeBefore("cached")}));
      idle && report.live) {
    report.reserved = *report.live + *idle;
  }
  report.allowed = plausible(text.sizeBefore("allowed"));
  report.process = plausible(text.after("this process has").leadingSize());
  for (const size_t place : text.placesOf("Process")) {
    const SearchText sentence = text.part(place, place + 40).after("Process");
    const auto pid = sentence.leadingNumber();
    const Bytes bytes = plausible(sentence.after("has").leadingSize());
    if (pid && *pid < 1e9 && bytes) report.listed.push_back({static_cast<int>(*pid), *bytes});
  }
  report.leastVersion = text.hasAny({"has a total", "expandable_segments"}) ? "2.1"
                        : text.has("max_split_size_mb")                     ? "1.10"
                                                                            : "0.4";
  return true;
}

// That of PyTorch's cudaMallocAsync allocator.
bool readAsyncPool(const SearchText& text, const SearchText& /*around*/, ErrorReport& report) {
  setRefused(report, &kPyTorch, text.after("Requested :").leadingSize());
  if (!report.requested) return false;
  report.live = plausible(text.after("Currently allocated :").leadingSize());
  report.reserved = report.live;
  report.total = plausible(text.after("Device limit :").leadingSize());
  report.poolLimit = plausible(text.after("memory fraction) :").leadingSize());
  return true;
}

// "addmm_cuda" not implemented for 'Long'
bool readMissingKernel(const SearchText& /*text*/, const SearchText& around, ErrorReport& report) {
  static const std::regex kForm(R"re("([^"]{1,80})"notimplementedfor'(\w{1,40})')re");
  std::string words = std::string(around.lineSoFar()) + std::string(around.text());
  // A pasted text may be wrapped anywhere, and escaped for Markdown.
  std::erase_if(words, [](char c) { return c == ' ' || c == '\n' || c == '\\'; });
  std::smatch parts;
  if (!std::regex_search(words, parts, kForm)) return false;
  // On the CPU, only half precision says anything about the GPU: the model is not on it.
  if (parts.str(1).find("cpu") != std::string::npos && parts[2] != "Half") return false;
  report.framework = &kPyTorch;
  report.kernel = parts[1];
  report.kernelType = parts[2];
  return true;
}

// Old versions have the same assertion in THNN, for the CPU, as in THCUNN.
bool isNotOfCpu(const SearchText& text, const SearchText& /*around*/, ErrorReport& /*report*/) {
  return !text.part(0, 200).has("THNN");
}

bool isInAllocator(const SearchText& text, const SearchText& /*around*/, ErrorReport& /*report*/) {
  return text.part(0, 300).has("CUDACachingAllocator");
}

void addPyTorchRole(const PythonFrame& frame, CodeRole& role) {
  const auto isIn = [&](const char* part) { return frame.file.find(part) != std::string::npos; };
  const std::string& function = frame.function;
  // What lies outside a module's call says nothing of it: L-BFGS runs the model inside its step.
  if (role.module == nullptr && !role.startsBackward) {
    role.isInOptimizer |=
        isIn("/torch/optim/") || isIn("/torch/nn/utils/clip_grad") ||
        (isIn("/grad_scaler.py") && (function == "step" || function == "unscale_"));
    role.makesParameters |=
        (isIn("/torch/nn/") &&
         (function == "_apply" || function == "__init__" || function == "__deepcopy__")) ||
        function == "from_pretrained" || isIn("/core_model_loading.py");
    role.startsBackward |=
        isIn("/torch/autograd/__init__.py") && (function == "backward" || function == "grad");
  }
  role.loadsCheckpoint |= isIn("/torch/serialization.py");
  role.isInCustomFunction |= isIn("/torch/autograd/function.py") ||
                             isIn("/torch/utils/checkpoint.py") || isIn("/_aot_autograd/");
}

// With `option`, "key:value", in the place of any other value for that key.
std::string withOption(const std::string& options, const std::string& option) {
  const std::string key = option.substr(0, option.find(':'));
  std::string kept;
  std::istringstream list(options);
  for (std::string each; std::getline(list, each, ',');) {
    if (!each.empty() && each.find(key) == std::string::npos) kept += each + ",";
  }
  return kept + option;
}

Fix defragment(const Facts& facts) {
  const std::string& known =
      !facts.frameworkVersion.empty() ? facts.frameworkVersion : facts.error().leastVersion;
  const auto version = known.empty() ? std::pair(2, 1) : parseVersion(known);
  // Segments of this size and more are never split, so no small tensor can settle in one.
  uint64_t mebibytes = 128;
  for (const Pin& pin : facts.pool.pins)
    mebibytes = std::min(mebibytes, std::max<uint64_t>(pin.smallestSegment / kMiB, 21));
  const bool canExpand = version >= std::pair(2, 1);
  const std::string setting =
      canExpand ? "expandable_segments:True" : fmt::format("max_split_size_mb:{}", mebibytes);
  const auto [variable, current] =
      allocatorVariable(facts.processes[facts.failure->process].environment);
  if (version < std::pair(1, 10) || current.find(setting) != std::string::npos ||
      current.find("cudaMallocAsync") != std::string::npos) {
    return {
        tr("Make long-lived tensors before the large short-lived ones, or call "
           "torch.cuda.empty_cache() between the two.")};
  }
  return {canExpand ? tr("Let the pool give back the idle part of a segment.")
                    : tr("Keep small tensors out of large segments."),
          {{{variable, withOption(current, setting)}}}};
}

Fix raiseFraction(double fraction, const Facts& facts) {
  const auto [variable, current] =
      allocatorVariable(facts.processes[facts.failure->process].environment);
  if (current.find("per_process_memory_fraction") == std::string::npos) {
    return {tr("Remove the call of torch.cuda.set_per_process_memory_fraction, or give it at least "
               "{fraction:.2f}.",
               fraction),
            {{}, {{"fraction", fraction}}}};
  }
  return {tr("Raise per_process_memory_fraction: this point takes {fraction:.2f}.", fraction),
          {{{variable, withOption(current, "per_process_memory_fraction:1.0")}},
           {{"fraction", fraction}}}};
}

Fix chooseGpuByRank(const RemedyDetails& details, const Facts& facts) {
  const auto* name = std::ranges::find_if(kLocalRankVariables, [&](const char* each) {
    return facts.processes[details.process].environment.contains(each);
  });
  const std::string rank = name != std::end(kLocalRankVariables)
                               ? fmt::format("int(os.environ[\"{}\"])", *name)
                               : "rank";
  return {
      tr("Call torch.cuda.set_device({rank}) before {place}, and write \"cuda\" where the code "
         "names GPU {device}.",
         rank, details.place, details.device)};
}

std::optional<uint64_t> countTorchState(const Model& model) {
  const auto isOneOf = [&](std::initializer_list<const char*> names) {
    return std::ranges::count(names, model.optimizer) != 0;
  };
  const auto count = [&](const char* option) -> uint64_t {
    return hasOption(model, option) ? 1 : 0;
  };
  if (isOneOf({"Adam", "AdamW", "Adamax", "NAdam", "RAdam", "Adadelta", "Rprop", "FusedAdam"}))
    return 2 + count("amsgrad");
  if (model.optimizer == "RMSprop") return 1 + count("momentum") + count("centered");
  if (isOneOf({"Adagrad", "ASGD", "Muon", "Lion"})) return 1;
  if (isOneOf({"SGD", ""})) return count("momentum");
  return std::nullopt;
}

// From PyTorch 2 on, an adaptive optimizer makes its denominators for all parameters at once.
bool usesForeach(const Model& model, const Facts& facts) {
  return stateBytesOf(model) > 0U && model.optimizer != "SGD" && !hasOption(model, "fused") &&
         !hasOption(model, "single") && !facts.frameworkVersion.starts_with("1.");
}

std::optional<Fix> pyTorchFix(Remedy remedy, const RemedyDetails& details, const Facts& facts) {
  const Text& place = details.place;
  switch (remedy) {
    case Remedy::RaiseOwnLimit:
      if (details.fraction != 0) return raiseFraction(details.fraction, facts);
      return Fix{tr("Look for a limit such as torch.cuda.set_per_process_memory_fraction.")};
    case Remedy::Defragment:
      return defragment(facts);
    case Remedy::RecomputeActivations:
      return Fix{
          tr("Shorten or shrink the inputs, use half precision, or recompute activations with "
             "torch.utils.checkpoint.")};
    case Remedy::Checkpoint:
      return Fix{
          tr("Recompute activations in the backward pass: call each layer through "
             "torch.utils.checkpoint, or the model's own switch for that.")};
    case Remedy::MixPrecision:
      return Fix{tr("Run the forward pass and the loss inside `with torch.autocast(\"cuda\"):`.")};
    case Remedy::HalveWeights:
      return Fix{tr("Convert the model and its inputs to half precision.")};
    case Remedy::ChunkLoss:
      return Fix{
          tr("The logits take much of a step. Compute the last layer and the loss in chunks of "
             "tokens, as a fused linear cross-entropy does.")};
    case Remedy::FuseOptimizer:
      return Fix{
          tr("Pass foreach=False or fused=True to the optimizer, which needs no scratch: {size} in "
             "all.",
             Size{details.bytes})};
    case Remedy::EmptyCache:
      return Fix{tr("Call torch.cuda.empty_cache() before {place}.", place)};
    case Remedy::TurnOffGradients:
      return Fix{tr("Put this inside `with torch.no_grad():` {line}", place)};
    case Remedy::LoadOnHost:
      return Fix{place.empty() ? tr("Pass map_location=\"cpu\" to torch.load.")
                               : tr("Pass map_location=\"cpu\" to torch.load, at {line}", place)};
    case Remedy::LoadOnHostInRanks:
      return Fix{
          tr("Pass map_location=\"cpu\" to torch.load: a checkpoint goes back to the GPU that "
             "saved it.")};
    case Remedy::ChooseGpuByRank:
      return chooseGpuByRank(details, facts);
    case Remedy::StartWithSpawn:
      if (!facts.error().is(ErrorKind::InDataLoader)) return std::nullopt;
      return Fix{
          tr("Keep the dataset on the CPU and move each batch in the loop, or pass "
             "multiprocessing_context=\"spawn\" to the DataLoader.")};
    case Remedy::PinLess:
      return Fix{
          tr("Pin less: pass pin_memory=False to the DataLoader or drop pin_memory(), or lower "
             "num_workers and prefetch_factor.")};
    case Remedy::KeepNumbers:
      return Fix{
          tr("Keep numbers, not tensors, between steps: call .item() or .detach().cpu() on what is "
             "kept from {place}.",
             place)};
    case Remedy::MovePredictions:
      return Fix{
          tr("Move predictions off the GPU as they are gathered: call .cpu() on what is kept from "
             "{place}.",
             place)};
    case Remedy::TurnOffGradientsInEvaluation:
      return Fix{
          tr("Turn gradients off while the model is evaluated, and only then: call it inside "
             "`with torch.set_grad_enabled(model.training):`.")};
    case Remedy::EmptyContainer:
      return Fix{
          tr("Do not keep GPU tensors in {variable}: store .item() or .detach().cpu() of them, "
             "or empty it after each use.",
             place)};
    case Remedy::Freeze:
      return Fix{tr("call requires_grad_(False) on it")};
    case Remedy::QuantiseOptimizer:
      return Fix{tr("8-bit Adam")};
    case Remedy::Shard:
      return Fix{tr("FSDP or ZeRO-3")};
    case Remedy::FuseAttention:
      if (facts.frameworkVersion.starts_with("1.")) return std::nullopt;
      return Fix{
          tr("For attention, torch.nn.functional.scaled_dot_product_attention never stores it.")};
    case Remedy::MapCheckpoint:
      return Fix{
          tr("Pass mmap=True to torch.load, so that the file is not read into RAM at once.")};
    case Remedy::UseFloat16:
      return Fix{tr("Use float16 (torch.float16, fp16=True or --dtype half), or float32.")};
    case Remedy::ListKernels:
      return Fix{tr("torch.cuda.get_arch_list() shows which GPUs PyTorch's own kernels are for.")};
    case Remedy::CompileKernels:
      return Fix{
          tr("Compile your own kernels with -arch=sm_{major}{minor}, or "
             "TORCH_CUDA_ARCH_LIST={major}.{minor}.",
             details.count / 10, details.count % 10)};
    case Remedy::CompileForOneGpu:
      return Fix{tr("Name only your own GPU in the -gencode options or TORCH_CUDA_ARCH_LIST.")};
    case Remedy::CheckDevice:
      return Fix{
          tr("Check torch.cuda.is_available(), and that the model and its inputs are on the GPU.")};
    case Remedy::TryDefragmenting:
      return Fix{
          tr("From PyTorch 2.1 on, PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True shows whether "
             "that is enough.")};
    case Remedy::FindBatchByTrying:
      return Fix{tr("`cuwhy fix` finds that out by trying.")};
    default:
      return std::nullopt;
  }
}

}  // namespace

const Framework kPyTorch{
    .name = "PyTorch",
    .packages = {"torch"},
    .messages =
        {
            standsFor("Assertion `srcIndex < srcSelectDimSize` failed", 9, CUDA_ERROR_ASSERT),
            {"t < n_classes` failed", 9, ErrorKind::None, isNotOfCpu, CUDA_ERROR_ASSERT},
            standsFor("index out of bounds\"` failed", 9, CUDA_ERROR_ASSERT),
            {"Cannot re-initialize CUDA in forked", 8, ErrorKind::ForkAfterInit},
            {"deserialize object on CUDA device", 8, ErrorKind::CheckpointOnMissingGpu},
            {"Tried to allocate", 7, ErrorKind::None, readPyTorch},
            {"Currently allocated :", 7, ErrorKind::None, readAsyncPool},
            {"not implemented for", 7, ErrorKind::NoKernelForType, readMissingKernel},
            {"not compiled with CUDA enabled", 3, ErrorKind::BuildWithoutCuda},
            standsFor("but torch.cuda.is_available() is False", 3, CUDA_ERROR_NO_DEVICE),
            standsFor("No CUDA GPUs are available", 3, CUDA_ERROR_NO_DEVICE),
            standsFor("Found no NVIDIA driver", 3, CUDA_ERROR_NO_DEVICE),
            // A warning, and no failed call.
            {"is not compatible with the current PyTorch", 2, ErrorKind::NoKernelsForGpu},
            {"valid cuDNN algorithm", 2, ErrorKind::LibraryCannotStart},
            {"unable to find an engine", 2, ErrorKind::LibraryCannotStart},
            {"NVML_SUCCESS ==", 3, ErrorKind::AssertionForRefusal, isInAllocator},
            {"Invalid device id", 0, ErrorKind::InvalidDevice},
            {"Invalid device id", 0, ErrorKind::NamesGpu},
            {"shapes cannot be multiplied", 0, ErrorKind::SameOnCpu},
            {"must match", 0, ErrorKind::SameOnCpu},
            {"size mismatch", 0, ErrorKind::SameOnCpu},
            {"is invalid for input of size", 0, ErrorKind::SameOnCpu},
            {"Given groups=", 0, ErrorKind::SameOnCpu},
            {"stack expects each tensor", 0, ErrorKind::SameOnCpu},
            {"loading state_dict", 0, ErrorKind::SameOnCpu},
            {"PytorchStreamReader", 0, ErrorKind::SameOnCpu},
            {"expected scalar type", 0, ErrorKind::SameOnCpu},
            {"must have the same dtype", 0, ErrorKind::SameOnCpu},
            {"an inplace operation", 0, ErrorKind::SameOnCpu},
            {"does not require grad", 0, ErrorKind::SameOnCpu},
            {"through the graph a second time", 0, ErrorKind::SameOnCpu},
            {"address already in use", 0, ErrorKind::SameOnCpu},
            {"DataLoader", 0, ErrorKind::InDataLoader},
            {"_cuda\" not implemented", 0, ErrorKind::GpuError},
            {"CUDA in forked", 0, ErrorKind::GpuError},
            {"find an engine", 0, ErrorKind::GpuError},
            {"cuDNN algorithm", 0, ErrorKind::GpuError},
            // With too little memory for any algorithm, cuDNN's error replaces the allocator's. So
            // does an assertion, where NVML fails as PyTorch writes its message.
            {"valid cuDNN algorithm", 0, ErrorKind::OutOfMemory},
            {"unable to find an engine", 0, ErrorKind::OutOfMemory},
            {"NVML_SUCCESS ==", 0, ErrorKind::OutOfMemory},
        },
    .signs = {"when calling `cublas"},
    .logSigns = {"torch/nn/modules", "torch.OutOfMemoryError", "torch.cuda.OutOfMemoryError",
                 "CUDA_LAUNCH_BLOCKING=1", "aten/src/THC", "torch.distributed"},
    .gpuWords = {.files = {"s/torch/cuda/__init__"},
                 .harmless = {"errors might be asynchronously", "torch_use_cuda_dsa"},
                 .nearRefusal = {"THC", "torch.OutOfMemory"}},
    .frames = {{"/torch/nn/modules/module.py", "_apply", Activity::Loading},
               {"/torch/nn/modules/", "__init__", Activity::Loading},
               {"/torch/nn/parallel/distributed.py", "__init__", Activity::Loading},
               {"/torch/serialization.py", "", Activity::Loading},
               {"/safetensors/", "load", Activity::Loading},
               {"/torch/optim/optimizer.py", "wrapper", Activity::Training},
               {"/torch/optim/", "", Activity::Optimizing},
               {"/torch/autograd/", "backward", Activity::Training},
               {"/torch/autograd/__init__.py", "grad", Activity::Training},
               {"", "load_model", Activity::Loading},
               {"", "load_weights", Activity::Loading}},
    .code = {{Code::LoadsCheckpoint, "/torch/serialization.py", "load"},
             {Code::PinsMemory, "/pin_memory.py"},
             {Code::Recomputes, "/torch/utils/checkpoint.py"},
             {Code::Shards, "/torch/distributed/fsdp/"},
             {Code::Shards, "/_composable/fsdp/"},
             {Code::Optimizes, "/torch/optim/"},
             {Code::TurnsOffGradients, "", "decorate_context"},
             {Code::TurnsOffGradients, "", "decorate_no_grad"}},
    .refusesOnlyForDriver = true,
    .hasGradientsOn = true,
    .checksGemms = true,
    .plumbing = {"-packages/torch/", "-packages/triton/"},
    .makers = {{kDdpFile, "_ddp_init_helper", Category::Gradient, kDdpBuckets, true},
               // After the first backward pass, DDP makes them again in the order of the gradients.
               {kDdpFile, "_pre_forward", Category::Gradient, kDdpBuckets, true},
               {kDdpFile, "forward", Category::Gradient, kDdpBuckets, true},

               {"/_fsdp_init.py", "_move_states_to_device", Category::Parameter},
               {"/_fsdp_param.py", "_init_sharded_param", Category::Parameter},
               {"/_fsdp_param.py", "reset_sharded_param", Category::Parameter},
               {"/_fsdp_param.py", "alloc_storage", Category::Parameter, kFsdpGathered},
               {"/_fsdp_collectives.py", "foreach_all_gather", Category::Parameter, kFsdpGathered},
               {"/_fsdp_collectives.py", "foreach_reduce", Category::Gradient,
                "FSDP reduce-scatter"},

               {"/bitsandbytes/nn/modules.py", "_quantize", Category::Parameter},
               {"/bitsandbytes/nn/modules.py", "from_prequantized", Category::Parameter},
               {"/bitsandbytes/nn/modules.py", "cuda", Category::Parameter}},
    .stateCopiesOf = countTorchState,
    .stepTakesScratch = usesForeach,
    .pool = Framework::Pool::Segments,
    .poolLibrary = "libc10_cuda.so",
    .isPoolKnownByLibrary = true,
    .cudaLibrary = "libtorch_cuda.so",
    .hasAdapter = true,
    .hasModules = true,
    .addRole = addPyTorchRole,
    .fixFor = pyTorchFix};

bool isUnderPyTorch(const Definitions& definitions, const format::Origin& origin) {
  const auto stack = definitions.nativeStacks.find(origin.nativeStack);
  return stack != definitions.nativeStacks.end() &&
         std::ranges::any_of(stack->second, [](const CodeAddress& address) {
           return address.module && (address.module->soname.starts_with("libtorch") ||
                                     address.module->soname.starts_with("libc10"));
         });
}

std::pair<std::string, std::string> allocatorVariable(
    const std::map<std::string, std::string>& environment) {
  // Every version reads the first, and prefers it.
  for (const char* name : {"PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"}) {
    if (const auto found = environment.find(name); found != environment.end()) return *found;
  }
  return {"PYTORCH_CUDA_ALLOC_CONF", ""};
}

}  // namespace cuwhy
