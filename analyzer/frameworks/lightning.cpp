// PyTorch Lightning.
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

std::optional<Fix> lightningFix(Remedy remedy, const RemedyDetails& details,
                                const Facts& /*facts*/) {
  if (remedy == Remedy::MixPrecision)
    return Fix{tr("Give the Trainer precision=\"bf16-mixed\", or \"16-mixed\" before Ampere.")};
  if (remedy != Remedy::SetBatchSize) return std::nullopt;
  return Fix{
      tr("Use a batch size of {batch}, and multiply accumulate_grad_batches by {pieces} to keep "
         "at least the effective size.",
         details.count, details.pieces)};
}

}  // namespace

const Framework kLightning{.name = "Lightning",
                           .packages = {"lightning", "pytorch_lightning"},
                           .code = {{Code::TurnsOffGradients, "", "validation_step"}},
                           .fixFor = lightningFix};

}  // namespace cuwhy
