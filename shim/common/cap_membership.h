// Joining one GPU's ledger, and agreeing on its size.
//
// A member announces the size by locking the byte at that offset. So a size lives exactly as long
// as someone uses it, and no file can hold a stale one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/file.h"

namespace cuwhy {

constexpr size_t kLedgerBytes = 20480;

struct CapMembership {
  std::string path;
  Descriptor file;
  uint64_t bytes = 0;  // the live members' size if there is one, else that which was asked for
};

// The name of the budget that a group shares, or else the processes of one job.
std::string groupBudget(const std::string& group);
std::string jobBudget(const std::string& job);

// With no size wanted, `bytes` is 0 unless the budget is live. Throws std::system_error.
CapMembership joinBudget(const std::string& budget, const std::string& gpu,
                         std::optional<uint64_t> wanted);

}  // namespace cuwhy
