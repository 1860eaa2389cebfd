// Taichi.
#include <fmt/core.h>

#include <cmath>

#include "errors/device_messages.h"
#include "errors/messages.h"
#include "frameworks/frameworks.h"

namespace cuwhy {

namespace {

// Its arrays are allocated one by one, by other calls.
bool isTaichiStarting(const Stack& stack) {
  return std::ranges::any_of(stack, [](const Frame& frame) {
    return frame.function.find("prealloc") != std::string::npos || frame.function == "init" ||
           frame.function == "_finalize";
  });
}

std::optional<Fix> resizeTaichiBlock(uint64_t room) {
  // Beside this block, Taichi takes one for its runtime, and a pool for each field's root.
  const uint64_t bytes = minusOrZero(room, std::max(room / 10, std::min(64 * kMiB, room / 2)));
  const double gibibytes = std::floor(static_cast<double>(bytes) / kGiB * 100) / 100;
  if (gibibytes < 0.01) return std::nullopt;
  const std::string size = fmt::format("{:.2f}", gibibytes);
  return Fix{tr("Give Taichi a block that fits: ti.init(arch=ti.cuda, device_memory_GB={size}). "
                "This variable does the same.",
                size),
             {{{"TI_DEVICE_MEMORY_GB", size}}}};
}

std::optional<Fix> taichiFix(Remedy remedy, const RemedyDetails& details, const Facts& facts) {
  if (remedy == Remedy::ResizeUpFrontBlock) return resizeTaichiBlock(details.bytes);
  if (remedy == Remedy::EmptyContainer) return emptyContainer(details.place, ".to_numpy()");
  if (remedy == Remedy::MakeOnce && leaksIn("finalize", facts))
    return Fix{
        tr("Taichi never frees a field by itself. Make it once, outside the loop, or use "
           "ti.ndarray, which is freed when it is dropped.")};
  const bool hasBlock = std::ranges::any_of(facts.holders, [](const Holder& holder) {
    return !holder.shape && holder.bytes >= kGiB / 4 && isTaichiStarting(holder.stack);
  });
  if (remedy == Remedy::UseLess && facts.coverage.driver && !hasBlock)
    return Fix{tr("Make the largest fields and arrays smaller, or give them a smaller type.")};
  if (remedy == Remedy::UseLess)
    return Fix{tr("Give ti.init a smaller device_memory_GB: by default it takes 1 GiB at once.")};
  return std::nullopt;
}

}  // namespace

const Framework kTaichi{.name = "Taichi",
                        .packages = {"taichi"},
                        .messages = {unavailable("No CUDA driver API detected")},
                        .signs = {"cuda_driver.h"},
                        .refusesOnlyForDriver = true,
                        .plumbing = {"-packages/taichi/"},
                        .upFront = Framework::UpFront::FixedSize,
                        .isUpFrontCall = isTaichiStarting,
                        .fixFor = taichiFix};

}  // namespace cuwhy
