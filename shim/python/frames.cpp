#include "python/frames.h"

#include "base/job_memory.h"
#include "python/api.h"

namespace cuwhy::python {
namespace {

void appendUtf8(std::string& text, uint32_t code) {
  // Python keeps the bytes of a file name that is not UTF-8 as these.
  if (code < 0x80 || (code >= 0xdc80 && code <= 0xdcff)) {
    text += static_cast<char>(code);
    return;
  }
  const int following = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xff80 >> following | code >> (6 * following));
  for (int i = following - 1; i >= 0; --i) {
    text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
  }
}

}  // namespace

Address readSafely(Address base, size_t offset) {
  return readJob(reinterpret_cast<const Address*>(base + offset)).value_or(0);
}

Frames checkFrames(const Layout& layout, Address thread) {
  const auto typeOf = [](Address object) { return readSafely(object, kObjectType); };
  const Address codeType = PYTHON_TYPE(PyCode_Type);
  if (typeOf(codeType) != PYTHON_TYPE(PyType_Type)) return Frames::Otherwise;

  size_t count = 0;
  for (Address frame = innermostFrame(layout, thread, readSafely);
       frame != 0 && count < kDeepestStack; frame = readSafely(frame, layout.caller), ++count) {
    if (!readJob(reinterpret_cast<const char*>(frame + layout.position))) return Frames::Otherwise;
    if (isInternal(layout, frame)) continue;
    const Address code = untagged(layout, readSafely(frame, layout.code));
    if (typeOf(code) != codeType ||
        typeOf(readSafely(code, layout.name)) != PYTHON_TYPE(PyUnicode_Type) ||
        typeOf(readSafely(code, layout.file)) == 0 ||
        typeOf(readSafely(code, layout.lineTable)) != PYTHON_TYPE(PyBytes_Type)) {
      return Frames::Otherwise;
    }
  }
  return count != 0 ? Frames::AsExpected : Frames::None;
}

std::string textOf(const Layout& layout, Address string) {
  if (read(string, kObjectType) != PYTHON_TYPE(PyUnicode_Type)) return "?";
  if (const auto ascii = asciiOf(layout, string); !ascii.empty()) return std::string(ascii);
  const size_t width = read<uint32_t>(string, kStringState) >> 2 & 7;
  std::string text;
  for (size_t i = 0; i < read(string, kObjectLength); ++i) {
    const size_t at = layout.wideText + i * width;
    appendUtf8(text, width == 1   ? read<uint8_t>(string, at)
                     : width == 2 ? read<uint16_t>(string, at)
                                  : read<uint32_t>(string, at));
  }
  return text;
}

}  // namespace cuwhy::python
