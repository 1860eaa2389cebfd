#include "facts/facts.h"

#include <algorithm>
#include <sstream>

#include "common/size.h"
#include "facts/statuses.h"

namespace cuwhy {

std::string Exception::headline() const {
  constexpr size_t kLongest = 160;
  const std::string line = message.substr(0, message.find('\n'));
  if (line.empty()) return type;
  return (type.empty() ? "" : type + ": ") +
         (line.size() > kLongest
              ? line.substr(0, line.rfind(' ', kLongest)).substr(0, kLongest) + " ..."
              : line);
}

const ErrorReport& Facts::error() const {
  static const ErrorReport none;
  return raised ? exception()->report : none;
}

uint64_t Facts::typicalContextBytes() const {
  // The driver refused, so it is more than was free.
  const uint64_t free = memory ? memory->free.value_or(0) : 0;
  return measuredContext.value_or(std::clamp(free + kMiB, 100 * kMiB, kGiB));
}

Bytes Failure::poolFigure(const std::string& name) const {
  const auto found = poolFigures.find(name);
  return found != poolFigures.end() ? Bytes(found->second) : std::nullopt;
}

bool Failure::isRefusal() const { return isOutOfMemory(call) || refusal() != nullptr; }

const RecordedCall* Failure::refusal() const {
  if (!record) return nullptr;
  if (inner && isOutOfMemory(*inner) && !isOutOfMemory(call)) return &*inner;
  const format::FailureDetail& detail = record->detail;
  const bool isOfCublas = detail.freeBytes != format::kUnknown && !isSticky(*record) &&
                          isCublasOutOfMemory(call, detail.freeBytes, detail.totalBytes);
  return isOutOfMemory(call) || isOfCublas ? &*record : nullptr;
}

std::vector<std::pair<Category, uint64_t>> Facts::tensorBytesByCategory() const {
  std::map<Category, uint64_t> sums;
  for (const Holder& holder : holders) {
    if (holder.isTensor) sums[holder.category] += holder.bytes;
  }
  std::vector<std::pair<Category, uint64_t>> sorted(sums.begin(), sums.end());
  std::ranges::sort(sorted, {}, [](const auto& entry) {
    return std::pair(~entry.second, std::string_view(nameOf(entry.first)));
  });
  return sorted;
}

Bytes enforcedCap(const Facts& facts) {
  return facts.cap && !facts.cap->onlyWarns ? Bytes(facts.cap->bytes) : std::nullopt;
}

std::optional<Room> roomOf(const Facts& facts) {
  if (!facts.memory || !facts.memory->total) return std::nullopt;
  const Memory& memory = *facts.memory;
  const uint64_t onGpu =
      minusOrZero(*memory.total, memory.otherProcesses.value_or(0) +
                                     (memory.free ? memory.unexplained.value_or(0) : 0));
  const uint64_t limit = std::min(onGpu, enforcedCap(facts).value_or(onGpu));
  return Room{minusOrZero(limit, memory.context.value_or(0) + memory.siblingProcesses.value_or(0)),
              limit < onGpu};
}

std::optional<Failure> failureInWords(const Exception& exception, size_t process) {
  const ErrorReport& error = exception.report;
  if (!error.status) return std::nullopt;
  return Failure{.call = {.name = error.call,
                          .api = error.api,
                          .status = *error.status,
                          .device = error.device.value_or(format::kNoDevice)},
                 .process = process,
                 .requested = error.requested,
                 .tensor = error.tensor,
                 .stack = exception.stack};
}

std::pair<int, int> parseVersion(const std::string& version) {
  std::istringstream text(
      version.substr(std::min(version.find_first_of("0123456789"), version.size())));
  std::pair numbers(0, 0);
  char dot = 0;
  text >> numbers.first >> dot >> numbers.second;
  return numbers;
}

}  // namespace cuwhy
