// The framework refused by a limit of its own, while the GPU and the cap had room.
#include <fmt/core.h>

#include <array>
#include <cmath>

#include "causes/advice.h"
#include "causes/causes.h"
#include "causes/phrases.h"
#include "causes/setup_facts.h"

namespace cuwhy {
namespace {

struct Limit {
  const char* framework;
  const char* phrase;  // in its exception
  const char* advice;
  const char* variable = nullptr;
  const char* value = nullptr;
};

constexpr std::array<Limit, 5> kLimits{{
    {"CuPy", "limit set to", "Raise the limit of its memory pool, which set_limit also sets.",
     "CUPY_GPU_MEMORY_LIMIT", "100%"},
    {"Paddle", "FLAGS_gpu_memory_limit_mb", "Lift Paddle's own limit.", "FLAGS_gpu_memory_limit_mb",
     "0"},
    {"ONNX Runtime", "is smaller than requested bytes",
     "Raise gpu_mem_limit in the CUDA provider's options."},
    {"JAX", "RESOURCE_EXHAUSTED: Out of memory",
     "JAX keeps to 75% of the GPU unless it is given more.", "XLA_PYTHON_CLIENT_MEM_FRACTION",
     "0.95"},
    {"TensorFlow", "OOM when allocating",
     "Raise memory_limit in the logical device's configuration, or "
     "per_process_gpu_memory_fraction."},
}};

}  // namespace

std::optional<Verdict> findFrameworkLimit(const Shortage& shortage) {
  if (!shortage.isFrameworks) return std::nullopt;
  const uint64_t whole = shortage.memory.cap.value_or(shortage.total);
  const uint64_t pool = shortage.memory.tensors.value_or(0) + shortage.memory.cached.value_or(0);
  // Small tensors come in segments of up to 20 MiB.
  const uint64_t wanted = pool + std::max(roundUp(shortage.requested, 2 * kMiB), 20 * kMiB);
  const double least = std::min(
      std::ceil(static_cast<double>(wanted) / static_cast<double>(whole) * 100) / 100, 1.0);
  const Exception* exception = shortage.facts.exception();
  const bool saysSo = exception != nullptr && exception->mentions({" allowed;"});
  Verdict verdict =
      shortage.verdict("framework-limit", saysSo ? Confidence::Proven : Confidence::Likely,
                       "PyTorch refused by a limit of its own, and the GPU had room");
  verdict.evidence = {shortage.describe(), "The driver was never asked."};

  const auto [variable, current] =
      allocatorVariable(shortage.facts.processes[shortage.failure.process].environment);
  Fix fix{fmt::format(
      "Remove the call of torch.cuda.set_per_process_memory_fraction, or give it at least {:.2f}.",
      least)};
  if (current.find("per_process_memory_fraction") != std::string::npos) {
    fix = {fmt::format("Raise per_process_memory_fraction: this point takes {:.2f}.", least),
           {{variable, withOption(current, "per_process_memory_fraction:1.0")}}};
  }
  fix.values["fraction"] = least;
  verdict.fixes.push_back(std::move(fix));
  return verdict;
}

// Other frameworks' pools are closed to us, so their own words are the evidence.
std::optional<Verdict> findPoolLimit(const Facts& facts) {
  const Exception* exception = facts.exception();
  if (exception == nullptr || facts.failure || (!facts.peak && !facts.pasted)) return std::nullopt;
  for (const Limit& limit : kLimits) {
    if (!exception->mentions({limit.phrase})) continue;
    Fix fix{limit.advice};
    if (limit.variable != nullptr) fix.environment[limit.variable] = limit.value;
    if (facts.pasted) {
      return Verdict{"framework-limit",
                     Confidence::Likely,
                     fmt::format("{} refused by a limit of its own", limit.framework),
                     {"Its message is about its own pool, and not a refusal by the driver."},
                     {fix}};
    }
    const uint64_t whole = facts.cap ? facts.cap->bytes : facts.peak->total.value_or(UINT64_MAX);
    const uint64_t room = excess(
        whole, facts.peak->bytes + (facts.memory ? facts.memory->otherProcesses.value_or(0) : 0));
    const std::string evidence = fmt::format(
        "No call to the driver failed, and the job's peak was {}.", formatSize(facts.peak->bytes));
    if (room < whole / 8) {
      return Verdict{"gpu-too-small",
                     Confidence::Possible,
                     fmt::format("out of memory in {}'s pool, which has nearly all of the GPU",
                                 limit.framework),
                     {evidence},
                     {{"Use a smaller batch or model. cuwhy cannot see into this pool; the "
                       "framework's own message lists what is in it."}},
                     {"leak", "fragmentation"}};
    }
    return Verdict{
        "framework-limit",
        Confidence::Likely,
        fmt::format("{} refused by a limit of its own, and the GPU had room", limit.framework),
        {evidence},
        {fix}};
  }
  return std::nullopt;
}

}  // namespace cuwhy
