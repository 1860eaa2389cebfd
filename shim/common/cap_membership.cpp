#include "common/cap_membership.h"

#include "common/shared_file.h"

namespace cuwhy {
namespace {

constexpr off_t kSizeLocks = off_t{1} << 61;
constexpr off_t kSizeLocksEnd = off_t{1} << 62;

// Short, since the GPU's name must fit in the file's name too.
std::string digest(const std::string& text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return std::to_string(hash);
}

}  // namespace

std::string groupBudget(const std::string& group) { return "group-" + digest(group); }
std::string jobBudget(const std::string& job) { return "job-" + digest(job); }

CapMembership joinBudget(const std::string& budget, const std::string& gpu,
                         std::optional<uint64_t> wanted) {
  const std::string path = sharedPath("cap1-" + budget + "-" + gpu.substr(gpu.find('-') + 1));
  CapMembership member{path, joinSharedFile(path, kLedgerBytes)};
  const auto live = findLock(member.file, kSizeLocks, kSizeLocksEnd);
  member.bytes = live ? static_cast<uint64_t>(*live - kSizeLocks) : wanted.value_or(0);
  if (member.bytes == 0) return member;

  const off_t own = kSizeLocks + static_cast<off_t>(member.bytes);
  lockByte(member.file, own, Lock::Shared);
  // Of two that began at the same moment, at least one sees the other here.
  auto rival = findLock(member.file, kSizeLocks, own);
  if (!rival) rival = findLock(member.file, own + 1, kSizeLocksEnd);
  if (rival && !live) {
    member.file = joinSharedFile(member.path, kLedgerBytes);
    member.bytes = static_cast<uint64_t>(*rival - kSizeLocks);
    lockByte(member.file, *rival, Lock::Shared);
  }
  return member;
}

}  // namespace cuwhy
