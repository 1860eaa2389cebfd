// Hugging Face's transformers, with its Trainer, and accelerate.
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

constexpr std::string_view kTrainerFile = "/transformers/trainer.py";

std::optional<Fix> useLessInTransformers(const RemedyDetails& details) {
  switch (details.activity) {
    case Activity::Loading:
      return Fix{
          tr("It failed while the model was being loaded, so batch size cannot help. Give "
             "from_pretrained a 16-bit dtype, a quantization_config for 8 or 4 bits, or "
             "device_map=\"auto\" to split the model.")};
    case Activity::Generating:
      return Fix{
          tr("Shorten the prompt, lower max_new_tokens or num_beams, or give generate fewer "
             "prompts at once. A quantised model leaves more room for them.")};
    case Activity::Gathering:
      return Fix{tr(
          "Trainer gathers every prediction on the GPU. Set eval_accumulation_steps=1 to move them "
          "to the host after each batch, or shrink them with preprocess_logits_for_metrics.")};
    default:
      return std::nullopt;
  }
}

std::optional<Fix> trainerFix(Remedy remedy, const RemedyDetails& details, bool isEvaluation) {
  switch (remedy) {
    case Remedy::UseLess:
      if (isEvaluation)
        return Fix{
            details.isAtBatchOne
                ? tr("Set eval_accumulation_steps=1, or truncate the samples.")
                : tr("Lower per_device_eval_batch_size, and set eval_accumulation_steps=1.")};
      if (details.activity == Activity::Optimizing)
        return Fix{
            tr("Set optim=\"adamw_bnb_8bit\" or \"adafactor\", train only part of the model "
               "(LoRA), or shard it over GPUs (FSDP, ZeRO).")};
      if (details.isAtBatchOne) return std::nullopt;
      return Fix{
          tr("If per_device_train_batch_size is above 1, lower it, and raise "
             "gradient_accumulation_steps to keep the effective size.")};
    case Remedy::SetBatchSize:
      return Fix{
          isEvaluation
              ? tr("Set per_device_eval_batch_size={batch}.", details.count)
              : tr("Set per_device_train_batch_size={batch}, and multiply "
                   "gradient_accumulation_steps by {pieces} to keep at least the effective size.",
                   details.count, details.pieces)};
    case Remedy::RecomputeActivations:
      return Fix{tr(
          "Shorten or shrink the inputs, use half precision, or set gradient_checkpointing=True.")};
    case Remedy::Checkpoint:
      return Fix{tr("Set gradient_checkpointing=True.")};
    case Remedy::MixPrecision:
      return Fix{tr("Set bf16=True, or fp16=True on a GPU before Ampere.")};
    case Remedy::QuantiseOptimizer:
      return Fix{verbatim("optim=\"adamw_bnb_8bit\"")};
    case Remedy::DropOptimizerState:
      return Fix{verbatim("optim=\"sgd\"")};
    case Remedy::FuseOptimizer:
      return Fix{tr("Set optim=\"adamw_torch_fused\", which needs no scratch: {size} in all.",
                    Size{details.bytes})};
    default:
      return std::nullopt;
  }
}

std::optional<Fix> transformersFix(Remedy remedy, const RemedyDetails& details,
                                   const Facts& facts) {
  if (auto fix = remedy == Remedy::UseLess ? useLessInTransformers(details) : std::nullopt)
    return fix;
  if (remedy == Remedy::AvoidFlashAttention)
    return Fix{
        tr("Use another attention: in Transformers, pass attn_implementation=\"sdpa\" or "
           "\"eager\".")};
  if (remedy == Remedy::LimitEvaluation)
    return Fix{
        tr("Keep dimension {dimension} at {size} or less, which has fitted: lower "
           "per_device_eval_batch_size, or truncate the samples.",
           details.dimension, details.count)};
  const Stack& stack = stackOfError(facts);
  if (std::ranges::any_of(stack,
                          [](const Frame& frame) { return frame.file.ends_with(kTrainerFile); }))
    return trainerFix(remedy, details, isIn(Code::GathersPredictions, stack));
  if (remedy != Remedy::Checkpoint) return std::nullopt;
  return Fix{tr("Call the model's gradient_checkpointing_enable().")};
}

}  // namespace

const Framework kTransformers{
    .name = "transformers",
    .packages = {"transformers"},
    .messages = {{"Some modules are dispatched on the CPU or the disk", 4,
                  ErrorKind::ModelDoesNotFit},
                 {"offload the whole model to the disk", 4, ErrorKind::ModelDoesNotFit}},
    .logSigns = {"src/transformers/", "dispatched on the CPU or the disk"},
    .frames = {{"/trainer_pt_utils.py", "nested_concat", Activity::Gathering},
               {"/trainer_pt_utils.py", "torch_pad_and_concatenate", Activity::Gathering},
               {"/transformers/trainer.py", "_pad_across_processes", Activity::Gathering},
               {"/transformers/trainer.py", "_move_model_to_device", Activity::Loading},
               {"/transformers/trainer.py", "prediction_", Activity::Evaluating},
               {"/transformers/generation", "", Activity::Generating},
               {"/transformers/pipelines/", "", Activity::Inferring},
               {"/modeling_utils.py", "_load_", Activity::Loading},
               {"/modeling_utils.py", "caching_allocator_warmup", Activity::Loading},
               {"/core_model_loading.py", "", Activity::Loading},
               {"/accelerate/", "set_module_tensor_to_device", Activity::Loading},
               {"/accelerate/", "dispatch_model", Activity::Loading},
               {"/peft/", "prepare_model_for_", Activity::Loading},
               {"", "from_pretrained", Activity::Loading}},
    .code = {{Code::GathersPredictions, kTrainerFile, "evaluation_loop"},
             {Code::TurnsOffGradients, "", "evaluation_loop"},
             {Code::DropsLogits, kTrainerFile},
             {Code::WidensLogits, "/transformers/"},
             {Code::MayChunkLoss, "/trl/"}},
    .makers = {{"/transformers/cache_utils.py", "", Category::KvCache}},
    .fixFor = transformersFix};

}  // namespace cuwhy
