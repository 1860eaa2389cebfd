// A stack is known by a hash of its frames, which reads as little as it can: the job has pushed
// most of it out of the cache. Names and lines are read only for a stack that is new.
#include "python/stack.h"

#include <bit>

#include "common/file.h"
#include "python/agent.h"
#include "python/api.h"
#include "python/frames.h"
#include "record/interner.h"
#include "record/process.h"

namespace cuwhy {
namespace {

using namespace python;

uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

// A code object's address is used again once it is freed, as happens with every notebook cell, so
// this tells it from the others that have had its address.
uint64_t fingerprintOf(const Layout& layout, Address code) {
  const Address file = read(code, layout.file);
  const Address lines = read(code, layout.lineTable);
  const auto firstLine = read<uint32_t>(code, layout.firstLine);
  uint64_t print = (lines << 24 ^ file ^ read(code, layout.name) << 12) + firstLine;
  // What these point to is cold, and only a cell's or a file's top level is freed with all of them.
  if (firstLine == 1) [[unlikely]] {
    const size_t lineBytes = read(lines, kObjectLength);
    const std::string_view table(reinterpret_cast<const char*>(lines + kBytesData), lineBytes);
    print = mix(print, format::load<uint64_t>(table) + lineBytes);
    // A notebook's cells differ in the last digits of their file's name.
    if (const std::string_view path = asciiOf(layout, file); path.size() >= 11) {
      print = mix(print, read(reinterpret_cast<Address>(path.data()), path.size() - 11));
    }
  }
  return print;
}

// The fingerprints of the two functions through which torch.nn.Module calls forward.
using ModuleCalls = std::array<uint64_t, 2>;

class alignas(64) Interpreter {
 public:
  static constexpr StateKind kKind = StateKind::Interpreter;

  uint32_t record(Log& log) {
    const State state = state_.load(std::memory_order_acquire);
    if (state != State::On && (state != State::Unchecked || !check(log))) return 0;
    if (const uint32_t only = onlyThread_.load(std::memory_order_relaxed);
        only != 0 && only != log.threadId()) {
      return 0;
    }
    const bool isKnown = log.threadId() == mainThread_ && isRunning();
    const Address thread = isKnown ? mainState_ : threadState();
    const uint64_t hash = thread != 0 ? (this->*hashStack_)(thread) : 0;
    if (hash == 0) return 0;
    const uint32_t known = stacks_.findInLoop(hash);
    return known != 0 ? known : define(log, thread);
  }

  bool hasArrived() {
    State absent = State::Absent;
    return state_ == absent && isLoaded() &&
           state_.compare_exchange_strong(absent, State::Unchecked);
  }

  void keepToThisThread(const Log& log) { onlyThread_ = log.threadId(); }

 private:
  enum class State : uint8_t { Unchecked, Absent, On, Off };
  using HashStack = uint64_t (Interpreter::*)(Address) const;

  // 0 on a thread that Python does not know.
  static Address threadState() {
    const auto get = PYTHON_SYMBOL(PyGILState_GetThisThreadState, Address (*)());
    return get != nullptr && isRunning() ? get() : 0;
  }

  // False also if this thread has no frames yet.
  [[gnu::cold, gnu::noinline]] bool check(const Log& log) {
    if (State unchecked = State::Unchecked; !isLoaded()) {
      state_.compare_exchange_strong(unchecked, State::Absent);
    }
    const Address thread = threadState();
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
    state_ = frames == Frames::AsExpected ? State::On : State::Off;
    if (state_ == State::Off) {
      Process::current().reportLayerOff(
          "Python stacks", "the frames of Python " + version + " are not laid out as expected");
    }
    startAgent();
    return state_ == State::On;
  }

  template <size_t... kIndex>
  void chooseLayout(const std::string& version, std::index_sequence<kIndex...> /*all*/) {
    constexpr std::array<HashStack, kLayouts.size()> kHashers{&Interpreter::hashStack<kIndex>...};
    for (size_t index = 0; index < kLayouts.size(); ++index) {
      if (!version.starts_with("3." + std::to_string(kLayouts[index].minor) + ".")) continue;
      layout_ = &kLayouts[index];
      hashStack_ = kHashers[index];
    }
  }

  // One for each version, so that its offsets are constants.
  template <size_t kIndex>
  [[gnu::hot, gnu::flatten]] uint64_t hashStack(Address thread) const {
    const ModuleCalls calls = moduleCalls();
    uint64_t hash = 0;
    walk(kLayouts[kIndex], thread, [&](const Frame& frame) { hash = extend(hash, frame, calls); });
    return hash;
  }

  uint64_t extend(uint64_t hash, const Frame& frame, const ModuleCalls& calls) const {
    const uint64_t print = fingerprintOf(frame.layout, frame.code());
    hash = std::rotl((hash + frame.position()) * 0x9e3779b97f4a7c15, 32) + print;
    if (const Address module = moduleOf(frame, print, calls)) {
      hash = hash * 0xc2b2ae3d27d4eb4f + (module ^ read(module, kObjectType) << 16);
    }
    return std::rotl(hash * 0x165667b19e3779f9, 32);
  }

  // The torch.nn.Module that the frame calls, or 0. Where `self` has moved into a cell, the other
  // of the two functions has it.
  Address moduleOf(const Frame& frame, uint64_t print, const ModuleCalls& calls) const {
    if (print != calls[0] && print != calls[1]) return 0;
    const Address self = frame.firstLocal();
    return self != 0 && read(self, kObjectType) != cellType_ ? self : 0;
  }

  ModuleCalls moduleCalls() const {
    return {moduleCalls_[0].load(std::memory_order_relaxed),
            moduleCalls_[1].load(std::memory_order_relaxed)};
  }

  // torch.nn.Module's own way into forward.
  void noteModuleCall(const Frame& frame) {
    const std::string_view name = asciiOf(*layout_, read(frame.code(), layout_->name));
    if ((name == "_wrapped_call_impl" || name == "_call_impl") &&
        asciiOf(*layout_, read(frame.code(), layout_->file)).ends_with("module.py")) {
      moduleCalls_[name == "_call_impl" ? 0 : 1] = fingerprintOf(*layout_, frame.code());
    }
  }

  [[gnu::cold, gnu::noinline]] uint32_t define(Log& log, Address thread) {
    std::vector<Frame> frames;
    walk(*layout_, thread, [&](const Frame& frame) { frames.push_back(frame); });
    for (const Frame& frame : frames) noteModuleCall(frame);
    uint32_t id = 0;
    for (; !frames.empty(); frames.pop_back()) {
      id = internFrame(log, frames.back(), id);
      if (id == 0) return 0;
    }
    stacks_.alias((this->*hashStack_)(thread), id);
    return id;
  }

  uint32_t internText(Log& log, const std::string& text) {
    return texts_.intern(log, Interner::hashOf(text),
                         [&](uint32_t id) { log.append(format::Text{.id = id}, text); });
  }

  uint32_t internFrame(Log& log, const Frame& frame, uint32_t caller) {
    const uint64_t hash = extend(mix(caller, 0), frame, moduleCalls());
    if (const uint32_t known = frames_.find(hash)) return known;
    if (!log.hasRoomForDefinitions()) return 0;
    const Address code = frame.code();
    const Address module = moduleOf(frame, fingerprintOf(*layout_, code), moduleCalls());
    const char* moduleClass =
        module != 0 ? read<const char*>(read(module, kObjectType), kTypeName) : nullptr;
    std::string file = textOf(*layout_, read(code, layout_->file));
    if (!file.starts_with('/') && !file.starts_with('<')) file = realPath(file);
    format::PythonFrame record{
        .module = module,
        .caller = caller,
        .file = internText(log, file),
        .function = internText(log, textOf(*layout_, read(code, layout_->name))),
        .moduleClass = moduleClass != nullptr ? internText(log, moduleClass) : 0,
        .line = lineAt_(code, frame.offset())};
    return frames_.intern(log, hash, [&](uint32_t id) {
      record.id = id;
      log.append(record);
    });
  }

  std::atomic<State> state_ = State::Unchecked;
  std::atomic<uint32_t> onlyThread_ = 0;
  // That thread keeps one state for as long as the interpreter runs.
  uint32_t mainThread_ = 0;
  Address mainState_ = 0;
  HashStack hashStack_ = nullptr;
  std::array<std::atomic<uint64_t>, 2> moduleCalls_{};
  Address cellType_ = 0;
  Interner stacks_;

  std::mutex checking_;
  const Layout* layout_ = nullptr;
  int (*lineAt_)(Address, int) = nullptr;  // only reads the code object's table
  Interner texts_;
  Interner frames_;
};

}  // namespace

[[gnu::hot, gnu::flatten, gnu::noinline]] uint32_t recordPythonStack(Log& log) {
  return processState<Interpreter>().record(log);
}

bool hasPythonArrived() { return processState<Interpreter>().hasArrived(); }

void stopWalkingOtherThreads(const Log& log) { processState<Interpreter>().keepToThisThread(log); }

}  // namespace cuwhy
