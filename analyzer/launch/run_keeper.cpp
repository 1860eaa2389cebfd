#include "launch/run_keeper.h"

#include <fmt/core.h>

#include <cstring>

#include "common/folders.h"
#include "common/settings.h"
#include "read/dump.h"
#include "read/process_reader.h"

namespace cuwhy {
namespace {

constexpr int kReadFlags = O_RDONLY | O_NONBLOCK;
// The report needs descriptors too.
constexpr size_t kMostHeld = 256;

// As much as can be read and written: the reader says what is missing.
void copyFile(const Descriptor& source, const std::string& target) {
  if (!source) return;
  const Descriptor copy(target, O_WRONLY | O_CREAT | O_TRUNC);
  for (uint64_t offset = 0;;) {
    const std::string part = readAt(source, offset, kMiB);
    if (part.empty() || !writeAt(copy, part, offset)) return;
    offset += part.size();
  }
}

}  // namespace

RunKeeper::RunKeeper(RunFiles files, const LauncherRecord& record)
    : files_(std::move(files)),
      launcherPid_(static_cast<uint32_t>(record.pid)),
      host_(record.host),
      startTime_(record.startTime),
      lastSeenWhole_(record.startTime) {}

void RunKeeper::tend() {
  if (access(files_.notesPath().c_str(), W_OK) == 0) lastSeenWhole_ = wallClock();
  // On NFS, a folder cannot be deleted while one of its files is open.
  const bool mayHold = isSafeToMap(files_.folder);
  for (const std::string& path : listFolder(files_.folder)) {
    if (path.ends_with(format::kSpooledSuffix)) copyRing(path);
    if (!mayHold || !format::isProcessFile(path) || held_.contains(path) ||
        held_.size() == kMostHeld)
      continue;
    if (Descriptor file(path, kReadFlags); isOurs(file)) held_.emplace(path, std::move(file));
  }
}

bool RunKeeper::isOurs(const Descriptor& file) const {
  // A process may have read the clock a moment before it was set.
  constexpr uint64_t kSlack = 1'000'000'000;
  auto header = format::load<format::FileHeader>(readAt(file, 0, sizeof(format::FileHeader)));
  header.host[sizeof header.host - 1] = '\0';
  return header.launcherPid == launcherPid_ && host_.starts_with(header.host) &&
         header.startTime + kSlack >= startTime_;
}

void RunKeeper::copyRing(const std::string& pointer) {
  const std::string stem = pointer.substr(0, pointer.rfind('.'));
  const std::string home = stem + std::string(format::kRingSuffix);
  const std::string spooled = ringPathOf(stem);
  if (spooled == home) return;

  const bool hasEnded = !isRingInUse(spooled);
  const std::string contents = readFile(spooled);
  // Not isOurs: the job may have a host name of its own, and must not lose its ring for that.
  if (format::load<format::FileHeader>(contents).launcherPid != launcherPid_) return;
  const size_t hash = std::hash<std::string>{}(contents);
  if (hash != copiedHashes_[stem] && !replaceFile(home, contents)) return;
  copiedHashes_[stem] = hash;
  if (hasEnded) {
    unlink(pointer.c_str());
    unlink(spooled.c_str());
  }
}

std::string RunKeeper::describeLoss(int cause) const {
  return fmt::format("The record is incomplete from {} on: {} can no longer be written ({}).",
                     timeStamp(lastSeenWhole_), files_.folder, std::strerror(cause));
}

std::vector<std::string> RunKeeper::spooledRings() const {
  std::vector<std::string> rings;
  try {
    rings = listFolder(spoolFolder());
  } catch (const std::system_error&) {
    return {};
  }
  std::erase_if(rings, [&](const std::string& path) {
    return !path.ends_with(format::kRingSuffix) || !isOurs(Descriptor(path, kReadFlags));
  });
  return rings;
}

RunFiles RunKeeper::rescue() const {
  const std::string temporary = variable("TMPDIR");
  const bool isUsable = !temporary.empty() && access(temporary.c_str(), W_OK) == 0;
  const RunFiles saved{
      createRunFolder(privateFolder(isUsable ? temporary : "/tmp") + "/rescued", ""), files_.name};
  const auto placeFor = [&](std::string_view name) {
    return saved.folder + "/" + std::string(name);
  };

  copyFile(Descriptor(files_.notesPath(), kReadFlags), saved.notesPath());
  copyFile(Descriptor(files_.samplesPath(), kReadFlags), saved.samplesPath());
  for (const auto& [path, file] : held_) copyFile(file, placeFor(baseName(path)));
  for (const std::string& path : listFolder(files_.folder)) {
    if (!format::isProcessFile(path) || held_.contains(path)) continue;
    if (const Descriptor file(path, kReadFlags); isOurs(file))
      copyFile(file, placeFor(baseName(path)));
  }
  // In the spool, a time comes before a ring's name.
  for (const std::string& path : spooledRings()) {
    const std::string_view name = baseName(path);
    copyFile(Descriptor(path, kReadFlags), placeFor(name.substr(name.find('-') + 1)));
  }
  return saved;
}

void RunKeeper::removeSpooledRings() const {
  for (const std::string& path : spooledRings()) unlink(path.c_str());
}

}  // namespace cuwhy
