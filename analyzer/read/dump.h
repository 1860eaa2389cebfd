// A run's folder, and finding the one that the user means.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "read/gpu_samples.h"
#include "read/launcher_record.h"

namespace cuwhy {

constexpr std::string_view kLauncherPrefix = "launcher-";
constexpr std::string_view kSymbolsPrefix = "symbols-";
constexpr std::string_view kSamplesPrefix = "gpus-";

constexpr size_t kMostProcesses = 4096;

// Something that a process of the job told its launcher.
struct Note {
  std::string kind;
  std::string subject;
  auto operator<=>(const Note&) const = default;
};

struct Dump {
  std::string folder;
  std::vector<LauncherRecord> launchers;  // by start time
  std::vector<std::string> processStems;  // each process's files, less their suffix
  std::vector<std::string> symbolFiles;
  std::vector<Note> notes;
  std::vector<GpuSample> samples;   // by time
  std::vector<std::string> damage;  // one sentence for each file that cannot be read
  uint64_t bytes = 0;               // of the histories
};

// `path` is a run's folder, or a folder of runs for its latest; empty for the default folder.
// Throws InputError.
Dump openDump(std::string path);

// The paths of what is in a folder, sorted. Empty if it cannot be listed.
std::vector<std::string> listFolder(const std::string& folder);

}  // namespace cuwhy
