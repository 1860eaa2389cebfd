// The bound on a whole run. Its processes share no memory, and maybe no host, so each appends a
// byte to one file for each 8 KiB that it writes, and that file's length is the run's size.
#pragma once

#include <cstdint>
#include <string>

namespace cuwhy {

constexpr const char* kTallyName = ".tally";

// The bytes of that file.
constexpr char kSpaceMark = '.';
constexpr char kDroppedSuccessMark = 's';
constexpr char kDroppedFailureMark = 'f';

// A run takes at most one part in this many of the room that its filesystem would have without it.
constexpr uint64_t kRunPartsOfDisk = 8;

// For processes that may each write `maxLog` bytes.
uint64_t boundOfRun(uint64_t maxLog);

// Only the constructor allocates.
class RunTally {
 public:
  // How many quarters of the bound the run may have used, for something to be written still.
  enum class Use : uint8_t { Events = 2, Success = 3, Failure = 4, Always = 255 };

  explicit RunTally(const std::string& folder) : path_(folder + "/" + kTallyName) {}

  bool hasRoom(uint64_t bytes, Use use, uint64_t runBytes) const;
  // Counts the bytes if there is room for them.
  bool take(uint64_t bytes, Use use, uint64_t runBytes);
  void mark(char mark, uint64_t count) const;

 private:
  const std::string path_;
  uint64_t paidAhead_ = 0;
  uint64_t taken_ = 0;  // for events
};

}  // namespace cuwhy
