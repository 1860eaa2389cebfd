// The two files of a process: the mapped ring, and the history that is appended from it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace cuwhy::format {

constexpr uint32_t kVersion = 2;

constexpr std::string_view kRingSuffix = ".ring";
constexpr std::string_view kHistorySuffix = ".log";
// Holds the path of the ring, where that had to be kept in local storage.
constexpr std::string_view kSpooledSuffix = ".live";
constexpr std::string_view kNotesSuffix = ".notes";

constexpr bool isProcessFile(std::string_view path) {
  return path.ends_with(kRingSuffix) || path.ends_with(kHistorySuffix);
}

constexpr std::string_view kMagic{"cuwhy\0\r\n", 8};

// Starts both files.
struct FileHeader {
  char magic[8];
  uint32_t version;
  uint32_t pid;
  uint64_t startTime;
  uint32_t parentPid;
  uint32_t launcherPid;  // 0 without a launcher
  char host[72];
};

// Version 1 has only the first two.
enum class ChunkForm : uint32_t { Plain, Definitions, Packed };

// In the ring, starts a chunk. In the history, precedes what was kept of one.
struct ChunkHeader {
  uint64_t sequence;  // from 1
  uint32_t usedBytes;
  ChunkForm form;
};

enum class Ending : uint32_t { Unknown, Exited, Replaced };

// The outermost hooked call that a thread is in; `thread` is 0 between calls.
struct CallInFlight {
  uint32_t thread;
  char name[44];
};

constexpr size_t kRingHeaderBytes = 4096;
constexpr size_t kChunkCount = 4;
constexpr size_t kInFlightSlots = 64;

// The ring file is this header, kChunkCount chunks, then the summary.
struct RingHeader {
  FileHeader file;
  uint32_t chunkBytes;  // with its ChunkHeader
  Ending ending;
  int32_t exitCode;
  int32_t lossErrno;  // why writing the history failed
  uint64_t lossTime;  // 0 while it has not
  uint64_t exitTime;
  uint64_t summaryBytes;
  uint64_t summaryLossTime;  // when the summary first had no room; 0 while it has had
  uint64_t maxBytes;
  uint64_t launches;
  uint64_t foldedBackwardRuns;  // see BackwardRuns; in all that has left the ring
  CallInFlight inFlight[kInFlightSlots];
};

// How the bound on a process's files is shared out.
struct Shares {
  constexpr explicit Shares(uint64_t maxBytes)
      : start(maxBytes / 8 * 3), definitions(maxBytes / 8), ring(maxBytes / 8), summary(start) {}

  uint64_t start;
  uint64_t definitions;
  uint64_t ring;
  uint64_t summary;
};

static_assert(sizeof(FileHeader) == 104 && sizeof(ChunkHeader) == 16);
static_assert(sizeof(RingHeader) == 3248 && sizeof(RingHeader) <= kRingHeaderBytes);

}  // namespace cuwhy::format
