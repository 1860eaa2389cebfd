// Numba. Each of its arrays is one block from the driver.
#include "errors/library_messages.h"
#include "frameworks/frameworks.h"

namespace cuwhy {

namespace {

std::optional<Fix> numbaFix(Remedy remedy, const RemedyDetails& details, const Facts& facts) {
  if (remedy == Remedy::EmptyContainer) return emptyContainer(details.place, ".copy_to_host()");
  if (remedy != Remedy::UseLess || !facts.coverage.driver) return std::nullopt;
  return Fix{tr("Work on smaller arrays at a time, and delete those that are no longer needed.")};
}

}  // namespace

const Framework kNumba{
    .name = "Numba",
    .packages = {"numba", "numba_cuda"},
    .messages = {{"CUDA initialized before forking", 8, ErrorKind::ForkAfterInit},
                 {"CUDA driver library cannot be found", 5, ErrorKind::DriverMissing},
                 lacksToolkit("libNVVM cannot be found")},
    .gpuWords = {.files = {"/numba/cuda/"}},
    .plumbing = {"-packages/numba"},
    .fixFor = numbaFix};

}  // namespace cuwhy
