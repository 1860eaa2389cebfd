#include "common/settings.h"

#include <strings.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdlib>

#include "common/error_words.h"

namespace cuwhy {

std::string environmentValue(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

uint64_t parseMaxLog(std::string_view text) {
  if (strcasecmp(std::string(text).c_str(), "unlimited") == 0) return kUnlimited;
  const uint64_t bytes = parseSize(text);
  if (bytes < kSmallestMaxLog) {
    throw BadValue(ErrorWords::phrase("'{value}' is below the least bound, 1M", text));
  }
  return bytes;
}

std::string defaultRunId() {
  if (auto id = environmentValue(kRunIdVariable); !id.empty()) return id;
  // torchrun gives every job that has no rendezvous id the same one.
  if (auto id = environmentValue("TORCHELASTIC_RUN_ID"); !id.empty() && id != "none") return id;
  // Commands typed in one allocation share its job id; only srun's tasks share a numbered step.
  // A shell started by srun passes its own step on, but it is that step's only task.
  const std::string step = environmentValue("SLURM_STEP_ID");
  if (!step.empty() &&
      std::strtoul(environmentValue("SLURM_STEP_NUM_TASKS").c_str(), nullptr, 10) != 1 &&
      std::strtoul(step.c_str(), nullptr, 10) < 0xfffffff0) {
    // A requeued job keeps its id, and counts its steps from 0 again.
    const std::string restarts = environmentValue("SLURM_RESTART_COUNT");
    return "slurm-" + environmentValue("SLURM_JOB_ID") + "." + step +
           (restarts.empty() || restarts == "0" ? "" : "-restart" + restarts);
  }
  for (const char* name : {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMI_KVSNAME"}) {
    if (auto id = environmentValue(name); !id.empty()) return "mpi-" + id;
  }
  return "";
}

std::vector<std::string> allowListedVariables() {
  constexpr std::array kNames{"CUDA_VISIBLE_DEVICES",
                              "CUDA_DEVICE_ORDER",
                              "CUDA_LAUNCH_BLOCKING",
                              "CUDA_MODULE_LOADING",
                              "NVIDIA_VISIBLE_DEVICES",
                              "CUBLAS_WORKSPACE_CONFIG",
                              "LD_LIBRARY_PATH",
                              "LD_PRELOAD",
                              "PYTORCH_ALLOC_CONF",
                              "PYTORCH_CUDA_ALLOC_CONF",
                              "PYTORCH_NO_CUDA_MEMORY_CACHING",
                              "TI_DEVICE_MEMORY_GB",
                              "TI_DEVICE_MEMORY_FRACTION",
                              "XLA_PYTHON_CLIENT_PREALLOCATE",
                              "XLA_PYTHON_CLIENT_MEM_FRACTION",
                              "XLA_CLIENT_MEM_FRACTION",
                              "LLAMA_ARG_UBATCH",
                              "TF_FORCE_GPU_ALLOW_GROWTH",
                              "WORLD_SIZE"};
  std::vector<std::string> found;
  const auto addAll = [&](const auto& names) {
    for (const char* name : names) {
      if (const char* value = std::getenv(name)) found.push_back(std::string(name) + "=" + value);
    }
  };
  addAll(kNames);
  addAll(kRankVariables);
  addAll(kLocalRankVariables);
  return found;
}

std::string hostName() {
  std::array<char, 65> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

uint64_t wallClock() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

}  // namespace cuwhy
