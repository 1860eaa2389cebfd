#include "record/history.h"

#include <cstring>

#include "base/harmless.h"
#include "common/file.h"
#include "common/folders.h"
#include "common/format/checked.h"
#include "common/format/packing.h"
#include "common/format/stream.h"

namespace cuwhy {

using format::ChunkForm;
using format::ChunkHeader;

History::History(ProcessFiles& files, format::RingHeader& header, format::Bound shareBound)
    : files_(files), header_(header), shareBound_(shareBound) {
  const std::string& path = files_.historyPath();
  const Descriptor file(path, O_WRONLY);
  if (!file || !writeAt(file, format::bytesOf(header.file), 0)) {
    throwErrno("cannot write to " + path.substr(0, path.rfind('/')));
  }
  header_.historyBytes = sizeof header.file;
}

void History::append(uint64_t sequence, std::string_view records) {
  if (header_.lossTime != 0 || header_.isAbandoned != 0) return;
  const format::Shares shares(header_.maxBytes);
  const uint64_t firstTime = format::load<format::RecordHeader>(records).time;
  const HarmlessIo harmless;
  ChunkForm form = ChunkForm::Packed;
  std::string_view bytes;
  std::string checked;
  if (!dropsEvents()) {
    packed_.resize(header_.chunkBytes);
    bytes = format::pack(records, packed_);
    if (bytes.empty()) {
      form = ChunkForm::Plain;
      bytes = checked = format::withChecksums(records);
    }
    if (!hasRoom(bytes, shares.start)) {
      header_.bound = shareBound_;
    } else if (!files_.tally().take(bytes.size(), RunTally::Use::Events, header_.runBytes)) {
      header_.bound = format::Bound::Run;
    }
  }
  if (dropsEvents()) {
    form = ChunkForm::Definitions;
    bytes = checked = format::withChecksums(format::definitionsIn(records));
    if (bytes.empty()) return;
    if (!hasRoom(bytes, shares.start + shares.definitions)) {
      header_.losses |= format::kLostDefinitions;
      return;
    }
    header_.untalliedBytes += static_cast<uint32_t>(bytes.size());
  }

  if (write(sequence, form, bytes)) return;
  header_.lossErrno = errno;
  header_.lossTime = firstTime;
  warn("cannot write " + files_.historyPath() + ": " + std::strerror(header_.lossErrno) +
       "; the record is incomplete from " + timeStamp(firstTime) + " on");
}

bool History::hasRoom(std::string_view bytes, uint64_t limit) const {
  return header_.historyBytes + sizeof(ChunkHeader) + bytes.size() <= limit;
}

bool History::write(uint64_t sequence, ChunkForm form, std::string_view bytes) {
  const ChunkHeader chunk{sequence, static_cast<uint32_t>(bytes.size()), form};
  const Descriptor file(files_.historyPath(), O_WRONLY | O_NONBLOCK);
  whole_.assign(format::bytesOf(chunk)).append(bytes);
  if (!file || !writeAt(file, whole_, header_.historyBytes)) return false;
  header_.historyBytes += whole_.size();
  return true;
}

}  // namespace cuwhy
