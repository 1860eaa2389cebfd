// What the Python package `cuwhy` calls, through ctypes. Outside cuwhy there are no such functions.
#include <string_view>

#include "common/secrets.h"
#include "intercept/libc_function.h"
#include "python/agent.h"
#include "python/stack.h"
#include "record/process.h"

using cuwhy::Log;
using cuwhy::Process;

CUWHY_EXPORT void cuwhy_mark(const char* label, int isEnd) noexcept {
  cuwhy::ownWork([&] {
    constexpr size_t kLongest = 200;
    if (Log* log = Process::current().log()) {
      log->append(cuwhy::format::Mark{.isEnd = isEnd != 0 ? 1U : 0U},
                  std::string_view(label).substr(0, kLongest));
    }
  });
}

CUWHY_EXPORT void cuwhy_name_tensors() noexcept {
  cuwhy::ownWork([] { cuwhy::askForNames(); });
}

// A cell is recorded only once a stack has led through it. Returns whether it was.
CUWHY_EXPORT int cuwhy_add_cell(const char* file, const char* title, const char* text) noexcept {
  bool isRecorded = false;
  cuwhy::ownWork([&] {
    Log* log = Process::current().logIfOpen();
    isRecorded = log != nullptr && cuwhy::isFileInStacks(file);
    if (!isRecorded) return;
    std::string masked;
    for (std::string_view rest = text; !rest.empty();) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      masked += cuwhy::maskSecrets(std::string(line), cuwhy::TextKind::Source) + '\n';
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    }
    log->append(cuwhy::format::Cell{}, cuwhy::format::joinTexts({file, title, masked}));
  });
  return isRecorded ? 1 : 0;
}
