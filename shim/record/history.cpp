#include "record/history.h"

#include <cstring>

#include "common/file.h"
#include "common/folders.h"
#include "format/packing.h"
#include "format/stream.h"
#include "record/harmless.h"

namespace cuwhy {

using format::ChunkForm;
using format::ChunkHeader;

History::History(std::string path, format::RingHeader& header)
    : path_(std::move(path)), header_(header) {
  const Descriptor file(path_, O_WRONLY);
  if (!file || !writeAt(file, format::bytesOf(header.file), 0)) {
    throwErrno("cannot write to " + path_.substr(0, path_.rfind('/')));
  }
}

void History::append(uint64_t sequence, std::string_view records) {
  if (header_.lossTime != 0) return;
  const format::Shares shares(header_.maxBytes);
  const uint64_t firstTime = format::load<format::RecordHeader>(records).time;
  ChunkForm form = ChunkForm::Plain;
  std::string_view bytes = records;
  if (!isPastBound_) {
    packed_.resize(header_.chunkBytes);
    if (const std::string_view packed = format::pack(records, packed_); !packed.empty()) {
      form = ChunkForm::Packed;
      bytes = packed;
    }
    isPastBound_ = !hasRoom(bytes, shares.start);
  }
  std::string definitions;
  if (isPastBound_) {
    form = ChunkForm::Definitions;
    bytes = definitions = format::definitionsIn(records);
    if (bytes.empty() || !hasRoom(bytes, shares.start + shares.definitions)) return;
  }

  const HarmlessIo harmless;
  if (write(sequence, form, bytes)) return;
  header_.lossErrno = errno;
  header_.lossTime = firstTime;
  warn("cannot write " + path_ + ": " + std::strerror(header_.lossErrno) +
       "; the record is incomplete from " + timeStamp(firstTime) + " on");
}

bool History::hasRoom(std::string_view bytes, uint64_t limit) const {
  return bytes_ + sizeof(ChunkHeader) + bytes.size() <= limit;
}

bool History::write(uint64_t sequence, ChunkForm form, std::string_view bytes) {
  const ChunkHeader chunk{sequence, static_cast<uint32_t>(bytes.size()), form};
  const Descriptor file(path_, O_WRONLY);
  const std::string whole = std::string(format::bytesOf(chunk)).append(bytes);
  if (!file || !writeAt(file, whole, bytes_)) return false;
  bytes_ += whole.size();
  return true;
}

}  // namespace cuwhy
