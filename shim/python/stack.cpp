// A stack is known by a hash of its frames, which reads as little as it can: the job has pushed
// most of it out of the cache. Code objects are read only if one has been freed since the stack was
// last seen, and names and lines only for a stack that is new.
#include "python/stack.h"

#include "common/file.h"
#include "python/agent.h"
#include "python/api.h"
#include "python/frames.h"
#include "python/freed_code.h"
#include "record/id_cache.h"
#include "record/interner.h"
#include "record/process.h"
#include "record/upcalls.h"

namespace cuwhy {
namespace {

using namespace python;

// A code object's address is used again once it is freed, as happens with every notebook cell, so
// this tells it from the others that have had its address.
uint64_t fingerprintOf(const Layout& layout, Address code) {
  const Address file = read(code, layout.file);
  const Address lines = read(code, layout.lineTable);
  const auto firstLine = read<uint32_t>(code, layout.firstLine);
  uint64_t print = (lines << 24 ^ file ^ read(code, layout.name) << 12) + firstLine;
  // Only the top level of a cell or a file is freed together with those three objects, so only
  // there can all their addresses recur. Reading their contents costs cache misses.
  if (firstLine == 1) {
    const size_t lineBytes = read(lines, kObjectLength);
    const std::string_view table(reinterpret_cast<const char*>(lines + kBytesData), lineBytes);
    print = extendHash(print, format::load<uint64_t>(table) + lineBytes);
    // A notebook's cells differ in the last digits of their file's name.
    if (const std::string_view path = asciiOf(layout, file); path.size() >= 11) {
      print = extendHash(print, read(reinterpret_cast<Address>(path.data()), path.size() - 11));
    }
  }
  return print;
}

// The code of the functions through which frameworks call a module's forward.
using ModuleCalls = std::array<Address, upcall::kModuleCalls>;

class alignas(64) Interpreter {
 public:
  uint32_t record(Log& log) {
    const State state = state_.load(std::memory_order_acquire);
    if (state == State::On) return record_(*this, log);
    return state == State::Unchecked ? checkAndRecord(log) : 0;
  }

  std::optional<Frame> findCall(const Log& log, std::string_view function, size_t depth) const {
    const Address thread = state_ == State::On ? walkableThread(log) : 0;
    for (Address at = thread != 0 ? innermostFrame(*layout_, thread) : 0; at != 0 && depth != 0;
         at = read(at, layout_->caller), --depth) {
      const Frame frame{*layout_, at};
      if (!isInternal(*layout_, at) &&
          asciiOf(*layout_, read(frame.code(), layout_->name)) == function)
        return frame;
    }
    return std::nullopt;
  }

  bool isOn() const { return state_ == State::On; }

  bool isNewlyLoaded() {
    State absent = State::Absent;
    return state_ == absent && isLoaded() &&
           state_.compare_exchange_strong(absent, State::Unchecked);
  }

  bool hasText(std::string_view text) { return texts_.find(hashOf(text)) != 0; }

  void keepToThisThread(const Log& log) { onlyThread_ = log.threadId(); }

  void forget() {
    state_ = State::Unchecked;
    onlyThread_ = 0;
    ++codeFreed_;
    for (std::atomic<Address>& call : moduleCalls_) call = 0;
  }

 private:
  enum class State : uint8_t { Unchecked, Absent, On, Off };
  using Record = uint32_t (*)(Interpreter&, Log&);

  // For an interpreter that is running. 0 on a thread that Python does not know.
  static Address threadState() {
    const auto get = PYTHON_SYMBOL(PyGILState_GetThisThreadState, Address (*)());
    return get != nullptr ? get() : 0;
  }

  // The calling thread's state; 0 if its frames must not be read.
  Address walkableThread(const Log& log) const {
    const uint32_t id = log.threadId();
    const uint32_t only = onlyThread_.load(std::memory_order_relaxed);
    if ((only != 0 && only != id) || !isRunning()) return 0;
    return id == mainThread_ ? mainState_ : threadState();
  }

  [[gnu::cold, gnu::noinline]] uint32_t checkAndRecord(Log& log) {
    return check(log) ? record_(*this, log) : 0;
  }

  // False also if this thread has no frames yet.
  bool check(const Log& log) {
    if (State unchecked = State::Unchecked; !isLoaded()) {
      state_.compare_exchange_strong(unchecked, State::Absent);
    }
    const Address thread = isRunning() ? threadState() : 0;
    if (thread == 0) return false;
    // Another thread that comes meanwhile goes without a stack this once.
    const std::unique_lock lock(checking_, std::try_to_lock);
    if (!lock || state_ != State::Unchecked) return state_ == State::On;

    const auto getVersion = PYTHON_SYMBOL(Py_GetVersion, const char* (*)());
    const std::string_view text = getVersion != nullptr ? getVersion() : "";
    const std::string version(text.substr(0, text.find(' ')));
    chooseLayout(version, std::make_index_sequence<kLayouts.size()>{});
    cellType_ = PYTHON_TYPE(PyCell_Type);
    lineAt_ = PYTHON_SYMBOL(PyCode_Addr2Line, int (*)(Address, int));
    const Frames frames = layout_ != nullptr && lineAt_ != nullptr ? checkFrames(*layout_, thread)
                                                                   : Frames::Otherwise;
    // The interpreter's own main thread always has frames; any other may have none.
    const bool isMain = log.threadId() == static_cast<uint32_t>(getpid()) &&
                        baseName(realPath("/proc/self/exe")).starts_with("python");
    if (frames == Frames::None && !isMain) return false;
    if (isMain) {
      mainThread_ = log.threadId();
      mainState_ = thread;
    }
    state_ = frames == Frames::AsExpected && watchFreedCode(onCodeFreed) ? State::On : State::Off;
    if (state_ == State::Off) {
      Process::current().reportLayerOff(
          "Python stacks", "the frames of Python " + version + " are not laid out as expected");
    }
    startAgent();
    return state_ == State::On;
  }

  static void onCodeFreed(Address code) {
    auto* self = Process::current().stateIfMade<Interpreter>();
    if (self == nullptr) return;
    ++self->codeFreed_;
    for (std::atomic<Address>& call : self->moduleCalls_) {
      if (call == code) call = 0;
    }
  }

  template <size_t... kIndex>
  void chooseLayout(const std::string& version, std::index_sequence<kIndex...> /*all*/) {
    constexpr std::array<Record, kLayouts.size()> kRecorders{&recordAs<kIndex>...};
    for (size_t index = 0; index < kLayouts.size(); ++index) {
      if (!version.starts_with("3." + std::to_string(kLayouts[index].minor) + ".")) continue;
      layout_ = &kLayouts[index];
      record_ = kRecorders[index];
    }
  }

  // One for each version, so that its offsets are constants.
  template <size_t kIndex>
  [[gnu::hot, gnu::flatten]] static uint32_t recordAs(Interpreter& self, Log& log) {
    const Address thread = self.walkableThread(log);
    if (thread == 0 || innermostFrame(kLayouts[kIndex], thread) == 0) return 0;
    const ModuleCalls calls = self.moduleCalls();
    uint64_t hash = self.codeFreed_.load(std::memory_order_relaxed);
    walk(kLayouts[kIndex], thread, [&](const Frame& frame) { hash = extend(hash, frame, calls); });
    self.frequentStacks_.prefetchSuccessor(hash);
    return self.frequentStacks_.find(hash, [&] { return self.findStack(log, thread); });
  }

  // Tells frames apart for as long as no code is freed.
  static uint64_t extend(uint64_t hash, const Frame& frame, const ModuleCalls& calls) {
    if (const Address module = moduleOf(frame, calls)) {
      hash = extendHash(hash, module ^ read(module, kObjectType) << 16);
    }
    return extendHash(hash, frame.position());
  }

  // Also tells apart code objects that have had the same address.
  uint64_t extendStableHash(uint64_t hash, const Frame& frame) const {
    return extendHash(extend(hash, frame, moduleCalls()), fingerprintOf(*layout_, frame.code()));
  }

  uint64_t stableHash(Address thread) const {
    uint64_t hash = 0;
    walk(*layout_, thread, [&](const Frame& frame) { hash = extendStableHash(hash, frame); });
    return hash;
  }

  [[gnu::noinline]] uint32_t findStack(Log& log, Address thread) {
    const uint64_t hash = stableHash(thread);
    if (hash == 0) return 0;
    const uint32_t known = stacks_.find(hash);
    return known != 0 ? known : define(log, thread);
  }

  // The module that the frame calls, or 0.
  static Address moduleOf(const Frame& frame, const ModuleCalls& calls) {
    const Address code = frame.code();
    return code == calls[0] || code == calls[1] || code == calls[2] ? frame.firstLocal() : 0;
  }

  ModuleCalls moduleCalls() const {
    return {moduleCalls_[0].load(std::memory_order_relaxed),
            moduleCalls_[1].load(std::memory_order_relaxed),
            moduleCalls_[2].load(std::memory_order_relaxed)};
  }

  void noteModuleCall(const Frame& frame) {
    const int number =
        upcall::numberOfModuleCall(asciiOf(*layout_, read(frame.code(), layout_->file)),
                                   asciiOf(*layout_, read(frame.code(), layout_->name)));
    if (number >= 0 && frame.firstLocal() != 0 &&
        read(frame.firstLocal(), kObjectType) != cellType_) {
      moduleCalls_[static_cast<size_t>(number)] = frame.code();
    }
  }

  [[gnu::cold, gnu::noinline]] uint32_t define(Log& log, Address thread) {
    std::vector<Frame> frames;
    walk(*layout_, thread, [&](const Frame& frame) { frames.push_back(frame); });
    for (const Frame& frame : frames) noteModuleCall(frame);
    uint32_t id = 0;
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
      id = internFrame(log, *frame, id);
      if (id == 0) return defineShort(log, frames);
    }
    stacks_.alias(stableHash(thread), id);
    return id;
  }

  // The innermost frames, and the innermost that are the user's or that call a module.
  uint32_t defineShort(Log& log, const std::vector<Frame>& stack) {
    constexpr int kOfEachKind = 3;
    int innermost = 0, users = 0, modules = 0;
    std::vector<Frame> frames;
    std::copy_if(stack.begin(), stack.end(), std::back_inserter(frames), [&](const Frame& frame) {
      const std::string_view file = asciiOf(*layout_, read(frame.code(), layout_->file));
      const bool isInstalled = file.find("-packages/") != std::string_view::npos ||
                               file.find("/lib/python3") != std::string_view::npos;
      const bool isInnermost = innermost++ < kOfEachKind;
      const bool isUsers = !isInstalled && users++ < kOfEachKind;
      const bool callsModule = moduleOf(frame, moduleCalls()) != 0 && modules++ == 0;
      return isInnermost || isUsers || callsModule;
    });
    uint64_t hash = 0;
    for (const Frame& frame : frames) hash = extendStableHash(hash, frame);
    return log.defineLate(format::RecordType::ShortStack, hash, [&](uint32_t id) {
      std::string tail;
      for (const Frame& frame : frames) {
        const FrameText text = describe(frame);
        tail += format::joinTexts({text.file, text.function, text.moduleClass,
                                   std::to_string(text.line), std::to_string(text.module)});
      }
      log.append(format::ShortStack{.id = id}, tail);
    });
  }

  struct FrameText {
    std::string file;
    std::string function;
    std::string moduleClass;
    int line;
    Address module;
  };

  FrameText describe(const Frame& frame) const {
    const Address code = frame.code();
    const Address module = moduleOf(frame, moduleCalls());
    std::string file = fileOf(frame);
    if (!file.starts_with('/') && !file.starts_with('<')) file = realPath(file);
    return {file, textOf(*layout_, read(code, layout_->name)),
            module != 0 ? read<const char*>(read(module, kObjectType), kTypeName) : "",
            lineAt_(code, frame.offset()), module};
  }

  uint32_t internText(Log& log, const std::string& text) {
    return texts_.intern(log, Definition::Stack, hashOf(text),
                         [&](uint32_t id) { log.append(format::Text{.id = id}, text); });
  }

  uint32_t internFrame(Log& log, const Frame& frame, uint32_t caller) {
    const uint64_t hash = extendStableHash(caller, frame);
    if (const uint32_t known = frames_.find(hash)) return known;
    if (!log.hasRoomFor(Definition::Stack)) return 0;
    const FrameText text = describe(frame);
    format::PythonFrame record{
        .module = text.module,
        .caller = caller,
        .file = internText(log, text.file),
        .function = internText(log, text.function),
        .moduleClass = text.module != 0 ? internText(log, text.moduleClass) : 0,
        .line = text.line};
    return frames_.intern(log, Definition::Stack, hash, [&](uint32_t id) {
      record.id = id;
      log.append(record);
    });
  }

  std::atomic<State> state_ = State::Unchecked;
  std::atomic<uint32_t> onlyThread_ = 0;
  // That thread keeps one state for as long as the interpreter runs.
  uint32_t mainThread_ = 0;
  Address mainState_ = 0;
  Record record_ = nullptr;
  std::array<std::atomic<Address>, upcall::kModuleCalls> moduleCalls_{};
  std::atomic<uint64_t> codeFreed_ = 0;
  IdCache frequentStacks_;

  Interner stacks_;
  std::mutex checking_;
  Address cellType_ = 0;
  const Layout* layout_ = nullptr;
  int (*lineAt_)(Address, int) = nullptr;  // only reads the code object's table
  Interner texts_;
  Interner frames_;
};

}  // namespace

uint32_t recordPythonStack(Log& log) { return processState<Interpreter>().record(log); }

std::optional<Frame> findPythonCall(const Log& log, std::string_view function, size_t depth) {
  return processState<Interpreter>().findCall(log, function, depth);
}

bool isPythonLayoutKnown() { return processState<Interpreter>().isOn(); }

bool isFileInStacks(std::string_view file) { return processState<Interpreter>().hasText(file); }

bool isPythonNewlyLoaded() { return processState<Interpreter>().isNewlyLoaded(); }

void stopWalkingOtherThreads(const Log& log) { processState<Interpreter>().keepToThisThread(log); }

void forgetInterpreter() {
  if (auto* interpreter = Process::current().stateIfMade<Interpreter>()) interpreter->forget();
}

}  // namespace cuwhy
