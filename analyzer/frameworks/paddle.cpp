// PaddlePaddle.
#include <sstream>

#include "base/text_lines.h"
#include "errors/host_messages.h"
#include "errors/library_messages.h"
#include "errors/memory_messages.h"
#include "errors/messages.h"
#include "frameworks/frameworks.h"

namespace cuwhy {

namespace {

// What it says has been allocated is the whole GPU's use, whoever holds it.
bool readPaddle(const SearchText& text, const SearchText& /*around*/, ErrorReport& report) {
  setRefused(report, &kPaddle, text.after("Cannot allocate").leadingSize());
  report.device = deviceAfter(text, "GPU");
  report.free = plausible(text.after("available memory is only").leadingSize());
  const Bytes used = plausible(text.sizeBefore("memory has been allocated"));
  if (used && report.free) report.total = *used + *report.free;
  if (text.has("FLAGS_gpu_memory_limit_mb")) setOwnLimit(report);
  return true;
}

// Its older pool checks the size of its block before it asks the driver.
bool readRefusedShare(const SearchText& text, const SearchText& /*around*/, ErrorReport& report) {
  const Bytes block = plausible(bytesAfter(text, "< alloc_bytes:"));
  if (!block) return false;
  report.framework = &kPaddle;
  report.requested = block;
  return true;
}

// That of FLAGS_allocator_strategy=naive_best_fit.
bool isInOlderPool(const Stack& stack) {
  return std::ranges::any_of(
      stack, [](const Frame& frame) { return contains(frame.function, "BuddyAllocator::"); });
}

void addPaddleRole(const PythonFrame& frame, CodeRole& role) {
  if (!contains(frame.file, "/paddle/")) return;
  const std::string& function = frame.function;
  if (role.module == nullptr && !role.startsBackward) {
    role.isInOptimizer |= containsAny(frame.file, {"/paddle/optimizer/", "/paddle/nn/clip.py"});
    role.makesParameters |= function == "create_parameter" || function == "_apply";
    role.startsBackward |=
        function == "backward" || (function == "grad" && contains(frame.file, "/dygraph/base.py"));
  }
  role.loadsCheckpoint |= function == "load" && frame.file.ends_with("/framework/io.py");
  role.isInCustomFunction |= contains(frame.file, "/recompute/");
}

std::optional<uint64_t> countPaddleState(const Model& model) {
  const auto isOneOf = [&](std::initializer_list<const char*> names) {
    return std::ranges::count(names, model.optimizer) != 0;
  };
  if (isOneOf({"Adam", "AdamW", "Adamax", "NAdam", "RAdam", "Adadelta", "Lamb", "Rprop"}))
    return hasOption(model, "amsgrad") ? 3 : 2;
  if (model.optimizer == "RMSProp") return 3;
  if (isOneOf({"Momentum", "Adagrad"})) return 1;
  if (isOneOf({"SGD", ""})) return 0;
  return std::nullopt;
}

// The older name does nothing for a device plugin's pool.
const char* emptyCacheIn(const std::string& version) {
  int major = 0, minor = 0;
  char dot = 0;
  std::istringstream(version) >> major >> dot >> minor;
  return std::pair(major, minor) >= std::pair(3, 3) ? "paddle.device.empty_cache()"
                                                    : "paddle.device.cuda.empty_cache()";
}

std::optional<Fix> paddleFix(Remedy remedy, const RemedyDetails& details, const Facts& facts) {
  const Text& place = details.place;
  switch (remedy) {
    case Remedy::ResizeUpFrontBlock:
      return growOnDemand(kPaddle, "FLAGS_allocator_strategy", "auto_growth");
    case Remedy::RaiseOwnLimit:
      return Fix{tr("Lift Paddle's own limit."), {{{"FLAGS_gpu_memory_limit_mb", "0"}}}};
    case Remedy::Defragment:
      return Fix{
          tr("Make long-lived tensors before the large short-lived ones, or call {function} "
             "between the two.",
             emptyCacheIn(facts.frameworkVersion))};
    case Remedy::EmptyCache:
      return Fix{
          tr("Call {function} before {place}.", emptyCacheIn(facts.frameworkVersion), place)};
    case Remedy::Checkpoint:
      return Fix{
          tr("Recompute activations in the backward pass: call each layer through "
             "paddle.distributed.fleet.utils.recompute.")};
    case Remedy::MixPrecision:  // without the list, adding a bias gives float32 again
      return Fix{tr("Run the forward pass and the loss inside `with {context}:`.",
                    "paddle.amp.auto_cast(custom_white_list={'elementwise_add'})")};
    case Remedy::TurnOffGradients:
      return Fix{tr("Put this inside `with paddle.no_grad():` {line}", place)};
    case Remedy::TurnOffGradientsInEvaluation:
      return Fix{
          tr("Turn gradients off while the model is evaluated, and only then: call it inside "
             "`with paddle.set_grad_enabled(model.training):`.")};
    case Remedy::LoadOnHost:
      return Fix{tr("Pass return_numpy=True to paddle.load.")};
    case Remedy::EmptyContainer:
      return emptyContainer(place, ".item(), .numpy()");
    case Remedy::Freeze:
      return Fix{tr("set stop_gradient = True on its parameters")};
    case Remedy::Shard:  // by default, each GPU has all of a parameter of up to 2**20 numbers
      return Fix{
          verbatim("paddle.distributed.sharding.group_sharded_parallel(level='p_g_os', "
                   "segment_size=32768)")};
    default:
      return std::nullopt;
  }
}

}  // namespace

const Framework kPaddle{
    .name = "Paddle",
    .packages = {"paddle"},
    .messages = {{"Out of memory error on GPU", 7, ErrorKind::None, readPaddle},
                 {"Not enough available GPU memory", 7, ErrorKind::UpFrontBlockRefused,
                  readRefusedShare},
                 errorOrWarning("have installed CPU version", 3, ErrorKind::PackageWithoutCuda),
                 {"not compatible with Paddle installation", 5, ErrorKind::NoKernelsForGpu},
                 {"Mismatched GPU Architecture", 5, ErrorKind::NoKernelsForGpu},
                 missing("third-party dynamic library", readMissingFileNext),
                 missing("Cannot load cudnn shared library", nullptr, 3),
                 {"Fail to alloc memory of", 7, ErrorKind::HostOutOfMemory, readRamRequest}},
    .gpuWords = {.nearRefusal = {"paddle"}},
    .exceptions = {"ExternalError"},
    .frames = {{"/paddle/optimizer/", "", Activity::Optimizing},
               {"/paddle/", "backward", Activity::Training}},
    .code = {{Code::LoadsCheckpoint, "/paddle/framework/io.py", "load"},
             {Code::DrawsRandomNumbers, "/paddle/tensor/random.py"},
             {Code::Recomputes, "/paddle/distributed/fleet/recompute/"},
             {Code::Shards, "/paddle/distributed/fleet/meta_parallel/sharding/"}},
    .plumbing = {"-packages/paddle/", "<decorator-gen-", "-packages/decorator"},
    .stateCopiesOf = countPaddleState,
    .poolLibrary = "libphi",
    .hasAdapter = true,
    .hasModules = true,
    .addRole = addPaddleRole,
    .upFront = Framework::UpFront::ShareIfAsked,
    .isUpFrontCall = isInOlderPool,
    .defaultShares = {0.92, 0.92 * 0.95},  // its GPU build first sets 5% aside
    .fixFor = paddleFix};

}  // namespace cuwhy
