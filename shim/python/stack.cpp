#include "python/stack.h"

#include <cstdlib>
#include <cstring>

#include "common/file.h"
#include "python/agent.h"
#include "python/api.h"
#include "python/layout.h"
#include "record/interner.h"
#include "record/job_memory.h"
#include "record/process.h"

namespace cuwhy {
namespace {

using namespace python;
using Address = uintptr_t;

constexpr size_t kDeepestStack = 192;

template <class T = Address>
T read(Address base, size_t offset) {
  T value;
  std::memcpy(&value, reinterpret_cast<const void*>(base + offset), sizeof value);
  return value;
}

// Reads as 0 what cannot be read.
Address readSafely(Address base, size_t offset) {
  return readJob(reinterpret_cast<const Address*>(base + offset)).value_or(0);
}

// From 3.14, a frame's references carry flags in their low bits.
Address untagged(Address reference) { return reference & ~Address{3}; }

uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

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

struct Frame {
  Address code;
  int offset;  // of the current instruction, in bytes
  Address module;
};

class Interpreter {
 public:
  __attribute__((flatten)) uint32_t record(Log& log) {
    if (state_ == State::Off || !isRunning()) return 0;
    if (const uint32_t only = onlyThread_.load(std::memory_order_relaxed);
        only != 0 && only != threadId()) {
      return 0;
    }
    const auto threadState = PYTHON_SYMBOL(PyGILState_GetThisThreadState, Address (*)());
    const Address thread = threadState != nullptr ? threadState() : 0;
    if (thread == 0 || (state_ == State::Unchecked && !check(thread))) return 0;

    uint64_t hash = 0;
    walk(thread, [&](const Frame& frame) { hash = mix(hash, hashOf(frame)); });
    if (hash == 0) return 0;
    const uint32_t known = stacks_.find(hash);
    return known != 0 ? known : define(log, thread, hash);
  }

  void keepToThisThread() { onlyThread_ = threadId(); }

 private:
  enum class State : uint8_t { Unchecked, On, Off };

  template <class Visit>
  void walk(Address thread, const Visit& visit) const {
    size_t count = 0;
    for (Address frame = innermost(thread, read<>); frame != 0 && count < kDeepestStack;
         frame = read(frame, layout_->caller)) {
      if (isInternal(frame)) continue;
      visit(describe(frame));
      ++count;
    }
  }

  __attribute__((noinline, cold)) uint32_t define(Log& log, Address thread, uint64_t hash) {
    std::vector<Frame> frames;
    walk(thread, [&](const Frame& frame) { frames.push_back(frame); });
    uint32_t id = 0;
    for (; !frames.empty(); frames.pop_back()) {
      id = internFrame(log, frames.back(), id);
      if (id == 0) return 0;
    }
    stacks_.alias(hash, id);
    return id;
  }

  Address innermost(Address thread, Address (*load)(Address, size_t)) const {
    const Address first = load(thread, layout_->currentFrame);
    return layout_->innerCurrentFrame == kNone || first == 0
               ? first
               : load(first, layout_->innerCurrentFrame);
  }

  bool isInternal(Address frame) const {
    return layout_->owner != kNone &&
           read<unsigned char>(frame, layout_->owner) >= kFirstInternalOwner;
  }

  // Walks this thread's frames with reads that cannot fault. False also if it has none yet.
  __attribute__((noinline, cold)) bool check(Address thread) {
    // Another thread that comes meanwhile goes without a stack this once.
    const std::unique_lock lock(checking_, std::try_to_lock);
    if (!lock || state_ != State::Unchecked) return state_ == State::On;
    const auto getVersion = PYTHON_SYMBOL(Py_GetVersion, const char* (*)());
    const std::string_view text = getVersion != nullptr ? getVersion() : "";
    const std::string version(text.substr(0, text.find(' ')));
    for (const Layout& layout : kLayouts) {
      if (version.starts_with("3." + std::to_string(layout.minor) + ".")) layout_ = &layout;
    }
    const auto codeType = reinterpret_cast<Address>(PYTHON_SYMBOL(PyCode_Type, void*));
    stringType_ = reinterpret_cast<Address>(PYTHON_SYMBOL(PyUnicode_Type, void*));
    cellType_ = reinterpret_cast<Address>(PYTHON_SYMBOL(PyCell_Type, void*));
    lineAt_ = PYTHON_SYMBOL(PyCode_Addr2Line, int (*)(Address, int));
    const auto typeType = reinterpret_cast<Address>(PYTHON_SYMBOL(PyType_Type, void*));
    bool isSound =
        layout_ != nullptr && lineAt_ != nullptr && readSafely(codeType, kObjectType) == typeType;

    size_t count = 0;
    for (Address frame = isSound ? innermost(thread, readSafely) : 0;
         isSound && frame != 0 && count < kDeepestStack;
         frame = readSafely(frame, layout_->caller), ++count) {
      isSound = readJob(reinterpret_cast<const char*>(frame + layout_->position)).has_value();
      if (!isSound || isInternal(frame)) continue;
      const Address code = untagged(readSafely(frame, layout_->code));
      isSound = readSafely(code, kObjectType) == codeType &&
                readSafely(readSafely(code, layout_->name), kObjectType) == stringType_ &&
                readSafely(readSafely(code, layout_->file), kObjectType) != 0 &&
                readSafely(readSafely(code, layout_->lineTable), kObjectType) ==
                    reinterpret_cast<Address>(PYTHON_SYMBOL(PyBytes_Type, void*));
    }
    if (isSound && count == 0) {
      // The interpreter's own main thread always has frames; any other may have none.
      const bool mustHaveFrames = threadId() == static_cast<uint32_t>(getpid()) &&
                                  baseName(realPath("/proc/self/exe")).starts_with("python");
      if (!mustHaveFrames) return false;
      isSound = false;
    }
    state_ = isSound ? State::On : State::Off;
    if (!isSound) {
      Process::current().reportLayerOff(
          "Python stacks", "the frames of Python " + version + " are not laid out as expected");
    }
    startAgent();
    return isSound;
  }

  // Empty unless it is a plain string of one byte a character.
  std::string_view asciiOf(Address string) const {
    constexpr uint32_t kCompactAscii = 0x60;
    if ((read<uint32_t>(string, kStringState) & kCompactAscii) != kCompactAscii) return {};
    return {reinterpret_cast<const char*>(string + layout_->asciiText),
            read(string, kObjectLength)};
  }

  std::string textOf(Address string) const {
    if (read(string, kObjectType) != stringType_) return "?";
    if (const auto ascii = asciiOf(string); !ascii.empty()) return std::string(ascii);
    const size_t width = read<uint32_t>(string, kStringState) >> 2 & 7;
    std::string text;
    for (size_t i = 0; i < read(string, kObjectLength); ++i) {
      const size_t at = layout_->wideText + i * width;
      appendUtf8(text, width == 1   ? read<uint8_t>(string, at)
                       : width == 2 ? read<uint16_t>(string, at)
                                    : read<uint32_t>(string, at));
    }
    return text;
  }

  Frame describe(Address frame) const {
    Frame described{untagged(read(frame, layout_->code))};
    if (layout_->instructions != kNone) {
      described.offset = static_cast<int>(read(frame, layout_->position) -
                                          (described.code + layout_->instructions));
    } else {
      described.offset = read<int>(frame, layout_->position) * (layout_->minor == 10 ? 2 : 1);
    }
    // torch.nn.Module's own way into forward. Where `self` has moved into a cell, the other has it.
    const std::string_view name = asciiOf(read(described.code, layout_->name));
    if ((name == "_wrapped_call_impl" || name == "_call_impl") &&
        asciiOf(read(described.code, layout_->file)).ends_with("module.py")) {
      const Address self = untagged(read(frame, layout_->locals));
      if (self != 0 && read(self, kObjectType) != cellType_) described.module = self;
    }
    return described;
  }

  static const char* classOf(Address object) {
    return read<const char*>(read(object, kObjectType), kTypeName);
  }

  // A code object's address is used again once it is freed, as happens with every notebook cell, so
  // some of its contents go in too.
  uint64_t hashOf(const Frame& frame) const {
    const Address file = read(frame.code, layout_->file);
    const Address lines = read(frame.code, layout_->lineTable);
    const auto firstLine = read<uint32_t>(frame.code, layout_->firstLine);
    // Products that do not wait for each other.
    uint64_t hash =
        frame.code * 0x9e3779b97f4a7c15 +
        (static_cast<uint64_t>(frame.offset) << 32 | firstLine) * 0xc2b2ae3d27d4eb4f +
        (lines << 24 ^ file ^ read(frame.code, layout_->name) << 12) * 0x165667b19e3779f9;
    // What these point to is cold, and only a cell's or a file's top level is freed with all of
    // them.
    if (firstLine == 1) {
      const size_t lineBytes = read(lines, kObjectLength);
      const std::string_view table(reinterpret_cast<const char*>(lines + kBytesData), lineBytes);
      hash = mix(hash, format::load<uint64_t>(table) + lineBytes);
      // A notebook's cells differ in the last digits of their file's name.
      if (const std::string_view path = asciiOf(file); path.size() >= 11) {
        hash = mix(hash, read(reinterpret_cast<Address>(path.data()), path.size() - 11));
      }
    }
    return frame.module == 0 ? hash
                             : mix(hash, frame.module ^ read(frame.module, kObjectType) << 16);
  }

  uint32_t internText(Log& log, const std::string& text) {
    return texts_.intern(log, Interner::hashOf(text),
                         [&](uint32_t id) { log.append(format::Text{.id = id}, text); });
  }

  uint32_t internFrame(Log& log, const Frame& frame, uint32_t caller) {
    const uint64_t hash = mix(hashOf(frame), caller);
    if (const uint32_t known = frames_.find(hash)) return known;
    std::string file = textOf(read(frame.code, layout_->file));
    if (!file.starts_with('/') && !file.starts_with('<')) file = realPath(file);
    format::PythonFrame record{
        .module = frame.module,
        .caller = caller,
        .file = internText(log, file),
        .function = internText(log, textOf(read(frame.code, layout_->name))),
        .moduleClass = frame.module != 0 ? internText(log, classOf(frame.module)) : 0,
        .line = lineAt_(frame.code, frame.offset)};
    return frames_.intern(log, hash, [&](uint32_t id) {
      record.id = id;
      log.append(record);
    });
  }

  std::mutex checking_;
  std::atomic<State> state_ = State::Unchecked;
  std::atomic<uint32_t> onlyThread_ = 0;
  const Layout* layout_ = nullptr;
  Address stringType_ = 0;
  Address cellType_ = 0;
  int (*lineAt_)(Address, int) = nullptr;  // only reads the code object's table
  Interner texts_;
  Interner frames_;
  Interner stacks_;
};

}  // namespace

uint32_t recordPythonStack(Log& log) { return processState<Interpreter>().record(log); }

void stopWalkingOtherThreads() { processState<Interpreter>().keepToThisThread(); }

}  // namespace cuwhy
