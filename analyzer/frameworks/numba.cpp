// Numba. Each of its arrays is one block from the driver.
#include "frameworks/frameworks.h"

namespace cuwhy {

namespace {

std::optional<Fix> numbaFix(Remedy remedy, const RemedyDetails& details, const Facts& facts) {
  if (remedy == Remedy::EmptyContainer) return emptyContainer(details.place, ".copy_to_host()");
  if (remedy != Remedy::UseLess || !facts.coverage.driver) return std::nullopt;
  return Fix{tr("Work on smaller arrays at a time, and delete those that are no longer needed.")};
}

}  // namespace

const Framework kNumba{.name = "Numba",
                       .packages = {"numba", "numba_cuda"},
                       .plumbing = {"-packages/numba"},
                       .fixFor = numbaFix};

}  // namespace cuwhy
