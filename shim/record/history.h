// The file to which a process appends the chunks that leave its ring. Past its share of the bound
// it takes only definitions.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "format/files.h"

namespace cuwhy {

class History {
 public:
  // The file exists already. Throws std::system_error.
  History(std::string path, format::RingHeader& header);

  // A failure is said once and noted in the header, and ends the history.
  void append(uint64_t sequence, std::string_view records);

 private:
  bool hasRoom(std::string_view bytes, uint64_t limit) const;
  bool write(uint64_t sequence, format::ChunkForm form, std::string_view bytes);

  const std::string path_;
  format::RingHeader& header_;
  std::vector<char> packed_;
  uint64_t bytes_ = sizeof(format::FileHeader);
  bool isPastBound_ = false;
};

}  // namespace cuwhy
