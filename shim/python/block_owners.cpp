#include "python/block_owners.h"

#include <unordered_map>

#include "python/stack.h"
#include "record/process.h"

namespace cuwhy {
namespace {

struct Owners {
  std::mutex mutex;
  std::unordered_map<uint64_t, uint64_t> ownerByBlock;
  std::unordered_map<uint64_t, uint64_t> blockByOwner;
};

}  // namespace

void noteOwnerOfBlock(const Log& log, uint64_t address) {
  // The end of a context frees blocks without a call for each.
  forgetOwnerOfBlock(address);
  const auto constructor = findPythonCall(log, "__init__");
  if (const uint64_t owner = constructor ? constructor->firstLocal() : 0) {
    const Locked<Owners> owners;
    owners->ownerByBlock[address] = owner;
    owners->blockByOwner[owner] = address;
  }
}

void forgetOwnerOfBlock(uint64_t address) {
  if (Process::current().stateIfMade<Owners>() == nullptr) return;
  const Locked<Owners> owners;
  const auto entry = owners->ownerByBlock.extract(address);
  if (!entry) return;
  const auto newest = owners->blockByOwner.find(entry.mapped());
  if (newest != owners->blockByOwner.end() && newest->second == address)
    owners->blockByOwner.erase(newest);
}

uint64_t blockOwnedBy(uint64_t object) {
  const Locked<Owners> owners;
  const auto found = owners->blockByOwner.find(object);
  return found != owners->blockByOwner.end() ? found->second : 0;
}

}  // namespace cuwhy
