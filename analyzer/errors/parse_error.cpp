#include "errors/parse_error.h"

#include <cuda.h>

#include <cstring>

#include "errors/gpu_words.h"
#include "errors/kernel_context.h"
#include "facts/framework.h"

namespace cuwhy {
namespace {

// False if this is not the row's error after all.
bool readRow(const MessageForm& form, const SearchText& message, const SearchText& around,
             const Messages& messages, ErrorReport& report) {
  const ErrorReport before = report;
  if (form.read != nullptr && !form.read(message, around, report)) return false;
  if (form.kind != ErrorKind::None) report.kinds.insert(form.kind);
  const bool stands = std::ranges::all_of(messages.frameworks, [&](const Framework* framework) {
    return framework->reviewMessage == nullptr || framework->reviewMessage(around, report);
  });
  if (!stands) report = before;
  return stands;
}

// From the most telling row that gives a status or figures.
ErrorReport readFirstMessage(const std::string& words, const Messages& messages) {
  const SearchText text(words);
  ErrorReport best;
  for (const MessageForm& form : messages.forms) {
    const auto places = form.weight != 0 ? text.placesOf(form.phrase) : std::vector<size_t>{};
    auto report = places.empty() ? std::nullopt : readMessageAt(form, text, places[0], messages);
    if (report && report->weight > best.weight &&
        (report->status || report->is(ErrorKind::OwnLimit) || !report->libraryStatus.empty()))
      best = std::move(*report);
  }
  // A refusal by the driver would be on record.
  if (best.framework != nullptr && !best.framework->refusesOnlyForDriver) best.status.reset();
  return best;
}

}  // namespace

std::optional<ErrorReport> readMessageAt(const MessageForm& form, const SearchText& text,
                                         size_t place, const Messages& messages) {
  const SearchText around = text.part(minusOrZero(place, kLeadUp), place + kLeadUp);
  const SearchText message = text.part(place, place + kLongestMessage);
  ErrorReport report{.weight = form.weight};
  if (form.status != 0) report.status = form.status;
  if (form.mayBeWarning && isWarning(message.lineSoFar())) {
    report.kinds.insert(ErrorKind::OnlyWarning);
    report.weight = 1;
  }
  if (!readRow(form, message, around, messages, report)) return std::nullopt;
  if (form.read == nullptr) return report;
  for (const auto& [sign, framework] : messages.signs) {
    if (report.framework == nullptr && report.status && around.has(sign))
      report.framework = framework;
  }
  return report;
}

void addKinds(const Exception& exception, const Messages& messages, bool mayBeBroken,
              ErrorReport& report) {
  const std::string words = exception.type + ": " + exception.message + "\n" + exception.causes;
  const SearchText text(words);
  for (const MessageForm& form : messages.forms) {
    if (form.kind == ErrorKind::None ||
        (!mayBeBroken && strcasestr(words.c_str(), std::string(form.phrase).c_str()) == nullptr))
      continue;
    const auto places = text.placesOf(form.phrase);
    if (places.empty()) continue;
    const SearchText message = text.part(places[0]);
    // A warning just before an error is no part of it.
    if (form.mayBeWarning && !report.is(ErrorKind::OnlyWarning) && isWarning(message.lineSoFar()))
      continue;
    readRow(form, message, text, messages, report);
  }
  if (isAboutGpu(exception)) report.kinds.insert({ErrorKind::AboutGpu, ErrorKind::NamesGpu});
  if (namesOtherGpuApi(exception.message)) report.kinds.insert(ErrorKind::OtherGpuApi);
  if (report.is(ErrorKind::OutOfMemory)) report.kinds.erase(ErrorKind::PeerGone);
  // A launcher's exception repeats its child's.
  constexpr std::array kOfChildren{"ProcessRaisedException", "ProcessExitedException",
                                   "ChildFailedError", "SignalException"};
  if (std::ranges::count(kOfChildren, exception.type) != 0)
    report.kinds.insert(ErrorKind::PeerGone);
}

ErrorReport parseException(const Exception& exception, const Messages& messages) {
  // The status is that of this exception, and not of those that it replaced: they may have been
  // handled.
  ErrorReport report = readFirstMessage(exception.type + ": " + exception.message, messages);
  addKinds(exception, messages, false, report);
  addKernelContext(SearchText(exception.message), report);
  // A parent's own memory has nothing to do with its child's shortage.
  if (report.is(ErrorKind::PeerGone) && report.status == CUDA_ERROR_OUT_OF_MEMORY)
    report.status.reset();
  return report;
}

}  // namespace cuwhy
