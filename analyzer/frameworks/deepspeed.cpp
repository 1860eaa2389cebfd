// DeepSpeed.
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

std::optional<Fix> deepSpeedFix(Remedy remedy, const RemedyDetails& details,
                                const Facts& /*facts*/) {
  if (remedy != Remedy::UseLess) return std::nullopt;
  if (details.activity == Activity::Loading)
    return Fix{
        tr("It failed while the model was being loaded, so batch size cannot help. Use ZeRO stage "
           "3, which gives each GPU only a part of the weights.")};
  if (details.activity == Activity::Optimizing ||
      (details.activity == Activity::Training && details.isAtBatchOne))
    return Fix{tr("Use a higher ZeRO stage, or set offload_optimizer to the CPU.")};
  if (details.activity != Activity::Training) return std::nullopt;
  return Fix{
      tr("If train_micro_batch_size_per_gpu is above 1, lower it. A higher ZeRO stage and "
         "offload_optimizer make room too.")};
}

}  // namespace

const Framework kDeepSpeed{
    .name = "DeepSpeed",
    .packages = {"deepspeed"},
    .frames = {{"/deepspeed/runtime/", "initialize_optimizer_states", Activity::Optimizing},
               {"/deepspeed/runtime/", "_configure_optimizer", Activity::Optimizing},
               {"/deepspeed/runtime/zero/stage", "__init__", Activity::Optimizing},
               {"/deepspeed/runtime/zero/stage", "step", Activity::Optimizing},
               {"/deepspeed/ops/adam/", "", Activity::Optimizing},
               {"/deepspeed/runtime/", "backward", Activity::Training}},
    .code = {{Code::Shards, "/deepspeed/runtime/zero/"}},
    .fixFor = deepSpeedFix};

}  // namespace cuwhy
