// The GPUs that can be named for a simulation, and that `cuwhy fit` compares a job with.
#pragma once

#include <array>
#include <string_view>

#include "common/size.h"

namespace cuwhy {

struct Card {
  std::string_view id;
  std::string_view name;
  uint64_t bytes;
  int major, minor, multiprocessors;
};

// Sizes as nvidia-smi shows them.
constexpr std::array<Card, 14> kCards{{
    {"t4", "T4", 15360 * kMiB, 7, 5, 40},
    {"v100", "V100", 16384 * kMiB, 7, 0, 80},
    {"a10", "A10", 23028 * kMiB, 8, 6, 72},
    {"l4", "L4", 23034 * kMiB, 8, 9, 58},
    {"l40s", "L40S", 46068 * kMiB, 8, 9, 142},
    {"a100-40g", "A100", 40960 * kMiB, 8, 0, 108},
    {"a100", "A100", 81920 * kMiB, 8, 0, 108},
    {"h100", "H100", 81559 * kMiB, 9, 0, 132},
    {"h200", "H200", 143771 * kMiB, 9, 0, 132},
    {"b200", "B200", 183359 * kMiB, 10, 0, 148},
    {"rtx3060", "RTX 3060", 12288 * kMiB, 8, 6, 28},
    {"rtx3090", "RTX 3090", 24576 * kMiB, 8, 6, 82},
    {"rtx4090", "RTX 4090", 24564 * kMiB, 8, 9, 128},
    {"rtx5090", "RTX 5090", 32607 * kMiB, 12, 0, 170},
}};

}  // namespace cuwhy
