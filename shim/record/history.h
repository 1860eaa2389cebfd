// The file to which a process appends the chunks that leave its ring. Past its share of the bound,
// or of the run's, it takes only definitions.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/format/files.h"
#include "common/process_files.h"

namespace cuwhy {

class History {
 public:
  // The file exists already. `shareBound` is what has set the process's share. Throws
  // std::system_error.
  History(ProcessFiles& files, format::RingHeader& header, format::Bound shareBound);

  // A failure is said once and noted in the header, and ends the history.
  void append(uint64_t sequence, std::string_view records);

  bool dropsEvents() const { return header_.bound != format::Bound::None || header_.lossTime != 0; }

 private:
  bool hasRoom(std::string_view bytes, uint64_t limit) const;
  bool write(uint64_t sequence, format::ChunkForm form, std::string_view bytes);

  ProcessFiles& files_;
  format::RingHeader& header_;
  const format::Bound shareBound_;
  // Both are kept: freeing a large block makes malloc sort the job's small ones.
  std::vector<char> packed_;
  std::string whole_;
};

}  // namespace cuwhy
