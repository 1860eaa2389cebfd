// CuPy.
#include "errors/library_messages.h"
#include "errors/messages.h"
#include "frameworks/frameworks.h"

namespace cuwhy {

namespace {

bool readCupy(const SearchText& text, const SearchText& around, ErrorReport& report) {
  setRefused(
      report, &kCupy,
      firstOf({text.after("allocating").leadingSize(), text.after("to allocate").leadingSize()}));
  report.live = report.reserved = plausible(text.after("allocated so far:").leadingSize());
  if (text.has("limit set to")) setOwnLimit(report);
  return report.requested && !around.has("RESOURCE_EXHAUSTED");
}

std::optional<Fix> cupyFix(Remedy remedy, const RemedyDetails& details, const Facts& /*facts*/) {
  if (remedy == Remedy::RaiseOwnLimit)
    return Fix{tr("Raise the limit of its memory pool, which set_limit also sets."),
               {{{"CUPY_GPU_MEMORY_LIMIT", "100%"}}}};
  constexpr const char* kEmptyPool = "cupy.get_default_memory_pool().free_all_blocks()";
  if (remedy == Remedy::EmptyCache)
    return Fix{tr("Call {function} before {place}.", kEmptyPool, details.place)};
  if (remedy == Remedy::Defragment)
    return Fix{
        tr("Make long-lived tensors before the large short-lived ones, or call {function} "
           "between the two.",
           kEmptyPool)};
  if (remedy == Remedy::EmptyContainer) return emptyContainer(details.place, "cupy.asnumpy");
  if (remedy != Remedy::UseLess) return std::nullopt;
  return Fix{tr("Work on smaller arrays at a time, and delete those that are no longer needed.")};
}

}  // namespace

const Framework kCupy{.name = "CuPy",
                      .packages = {"cupy"},
                      .messages = {{"Out of memory allocating", 7, ErrorKind::None, readCupy},
                                   {"out of memory to allocate", 7, ErrorKind::None, readCupy},
                                   missing("CuPy failed to load", readMissingFileNext)},
                      .gpuWords = {.names = {"cupy"}},
                      .plumbing = {"-packages/cupy/"},
                      .hasNoModels = true,
                      .fixFor = cupyFix};

}  // namespace cuwhy
