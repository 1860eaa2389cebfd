#include "python/agent.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "common/secrets.h"
#include "common/settings.h"
#include "python/api.h"
#include "python/block_owners.h"
#include "python/frame_locals.h"
#include "python/frames.h"
#include "python/gc_lists.h"
#include "python/sources.h"
#include "python/stack.h"
#include "record/process.h"

namespace cuwhy {
namespace {

using python::Method;
using python::Object;
using python::orNone;

// The kinds of message from agent.py that are not a format::NameKind.
constexpr int kException = 100;
constexpr int kExiting = 101;
constexpr int kIdentity = 102;
constexpr int kUnknownLayout = 103;

struct Agent {
  std::atomic<bool> isCallPending = false;
  std::atomic<bool> wantsNames = false;
  std::atomic<bool> wantsKeepers = false;
  std::atomic<bool> wantsSample = false;
  std::atomic<bool> wantsNewest = false;
  std::atomic<bool> isRefusalUnraised = false;
  std::atomic<bool> hasRead = false;
  std::atomic<uint32_t> passes = 0;
  const bool isAlwaysNaming = !environmentValue(kAlwaysNameVariable).empty();
  // Only the interpreter's main thread touches these.
  Object globals = nullptr;
  bool isBroken = false;
};

// Whether it speaks of the GPU, of the host's memory, of a wait for other ranks, or of a worker
// that did not start. The type, the message and the causes are the first three texts.
bool isWorthRecording(std::string_view texts) {
  const auto parts = format::splitTexts(texts, 3);
  const std::string words = parts[0] + ' ' + parts[1] + ' ' + parts[2];
  return std::ranges::any_of(
      std::array{"cuda",
                 "cublas",
                 "cudnn",
                 "nccl",
                 "nvidia",
                 "gpu",
                 "cufft",
                 "curand",
                 "cusolver",
                 "cusparse",
                 "libnv",
                 "nvrtc",
                 "nvml",
                 "triton",
                 "MemoryError",
                 "allocate memory",
                 "bad_alloc",
                 "shared memory",
                 "</torch_",
                 "is killed by signal",
                 "operation to complete",
                 "monitoredBarrier",
                 "initialization failed",
                 "DistStoreError",
                 "RendezvousTimeout",
                 "Timed out initializing",
                 "client socket has timed out"},
      [&](const char* word) { return strcasestr(words.c_str(), word) != nullptr; });
}

void record(int kind, uint64_t address, std::string_view texts) {
  // A framework may fail without a call that a hook sees: in a forked child, or with no driver.
  const bool opensLog = kind == kException && isWorthRecording(texts);
  Log* log = opensLog ? Process::current().log() : Process::current().logIfOpen();
  if (log == nullptr) return;
  if (kind == kExiting) {
    stopWalkingOtherThreads(*log);
  } else if (kind == kIdentity) {
    log->append(format::Identity{}, texts);
  } else if (kind == kUnknownLayout) {
    const std::string package(texts);
    Process::current().reportLayerOff(("names from " + package).c_str(),
                                      "its objects are not laid out as expected");
  } else if (kind == kException) {
    std::string masked;
    const auto parts = format::splitTexts(texts);
    for (size_t i = 0; i < parts.size(); ++i) {
      const bool isMessageOrCauses = i == 1 || i == 2;
      format::appendText(masked, isMessageOrCauses ? maskSecrets(parts[i]) : parts[i]);
    }
    log->append(format::Exception{}, masked);
  } else {
    const format::Name name{.address = address, .kind = static_cast<format::NameKind>(kind)};
    // A keeper's path may have the keys of the job's dictionaries.
    const size_t length = name.kind == format::NameKind::Keeper ? texts.find('\0') : 0;
    log->append(name, maskSecrets(std::string(texts.substr(0, length)), TextKind::Source) +
                          std::string(texts.substr(length)));
  }
}

// send(kind, address, texts)
Object send(Object /*self*/, Object arguments) {
  int kind = 0;
  unsigned long long address = 0;
  Object bytes = nullptr;
  const auto parse = PYTHON_SYMBOL(PyArg_ParseTuple, int (*)(Object, const char*, ...));
  char* texts = nullptr;
  ssize_t length = 0;
  if (parse(arguments, "iKO", &kind, &address, &bytes) == 0 ||
      CALL(int, PyBytes_AsStringAndSize, bytes, &texts, &length) != 0) {
    return nullptr;
  }
  ownWork([&] { record(kind, address, {texts, static_cast<size_t>(length)}); });
  return CALL(Object, PyBool_FromLong, 1L);
}

// add_frozen(member, types, found)
Object addFrozen(Object /*self*/, Object arguments) {
  const auto argument = [&](ssize_t index) {
    return CALL(Object, PyTuple_GetItem, arguments, index);
  };
  if (!python::findInGcList(argument(0), argument(1), argument(2))) {
    static std::atomic<bool> isReported = false;
    ownWork([] {
      if (isReported.exchange(true)) return;
      Process::current().reportLayerOff("the names of frozen objects",
                                        "this Python's collector is not laid out as expected");
    });
  }
  return CALL(Object, PyErr_Occurred) == nullptr ? CALL(Object, PyBool_FromLong, 1L) : nullptr;
}

// dict_of(thing). Unlike `thing.__dict__`, it asks nothing of the thing's class.
Object dictOf(Object /*self*/, Object arguments) {
  Object thing = CALL(Object, PyTuple_GetItem, arguments, ssize_t{0});
  // A tensor has none until it is asked for it. With one, each of the job's calls of its methods
  // would look there first.
  const auto findDictionary = PYTHON_SYMBOL(_PyObject_GetDictPtr, Object * (*)(Object));
  if (Object* place = findDictionary != nullptr ? findDictionary(thing) : nullptr;
      place != nullptr && *place == nullptr)
    return orNone(nullptr);
  // For a class, the function below may make a new dictionary.
  const bool isClass =
      CALL(int, PyType_IsSubtype,
           python::read<Object>(reinterpret_cast<python::Address>(thing), python::kObjectType),
           PYTHON_SYMBOL(PyType_Type, Object)) != 0;
  if (Object members = isClass ? nullptr : CALL(Object, PyObject_GenericGetDict, thing, Object{}))
    return members;
  CALL(void, PyErr_Clear);
  return orNone(nullptr);
}

// local_of(frame, index)
Object localOf(Object /*self*/, Object arguments) {
  const auto index =
      CALL(size_t, PyLong_AsSize_t, CALL(Object, PyTuple_GetItem, arguments, ssize_t{1}));
  return orNone(python::localOf(CALL(Object, PyTuple_GetItem, arguments, ssize_t{0}), index));
}

// is_first_local(frame, value)
Object isFirstLocal(Object /*self*/, Object arguments) {
  const bool isFirst = python::isFirstLocal(CALL(Object, PyTuple_GetItem, arguments, ssize_t{0}),
                                            CALL(Object, PyTuple_GetItem, arguments, ssize_t{1}));
  return CALL(Object, PyBool_FromLong, isFirst ? 1L : 0L);
}

// last_handle()
Object lastHandle(Object /*self*/, Object /*arguments*/) {
  return CALL(Object, PyLong_FromUnsignedLongLong, std::exchange(cuwhyThread.lastHandle, 0));
}

// is_refusal_unraised()
Object isRefusalUnraised(Object /*self*/, Object /*arguments*/) {
  return CALL(Object, PyBool_FromLong, processState<Agent>().isRefusalUnraised ? 1L : 0L);
}

// block_of(thing)
Object blockOf(Object /*self*/, Object arguments) {
  const auto thing = CALL(uintptr_t, PyTuple_GetItem, arguments, ssize_t{0});
  uint64_t address = 0;
  ownWork([&] { address = blockOwnedBy(thing); });
  return CALL(Object, PyLong_FromUnsignedLongLong, address);
}

// dlpack_address(capsule). DLPack's tensor begins with the address of its data.
Object dlpackAddress(Object /*self*/, Object arguments) {
  const auto* tensor = CALL(const uint64_t*, PyCapsule_GetPointer,
                            CALL(Object, PyTuple_GetItem, arguments, ssize_t{0}), "dltensor");
  return tensor != nullptr ? CALL(Object, PyLong_FromUnsignedLongLong, *tensor) : nullptr;
}

// sources(): the text of each of the shim's Python files, by its name without the suffix.
Object sources(Object /*self*/, Object /*arguments*/) {
  Object all = CALL(Object, PyDict_New);
  for (const auto& [name, text] : python::sources()) {
    Object string = all != nullptr ? CALL(Object, PyUnicode_FromString, text) : nullptr;
    if (string == nullptr) return nullptr;
    CALL(int, PyDict_SetItemString, all, name, string);
    CALL(void, Py_DecRef, string);
  }
  return all;
}

// Returns the variables that agent.py defines, or null with an exception set.
Object loadAgent() {
  const auto method = [](const char* name, Object (*function)(Object, Object)) {
    return Method{name, reinterpret_cast<void*>(function)};
  };
  static std::array natives{method("send", send),
                            method("add_frozen", addFrozen),
                            method("dict_of", dictOf),
                            method("local_of", localOf),
                            method("is_first_local", isFirstLocal),
                            method("last_handle", lastHandle),
                            method("is_refusal_unraised", isRefusalUnraised),
                            method("block_of", blockOf),
                            method("dlpack_address", dlpackAddress),
                            method("sources", sources)};
  constexpr int kFileInput = 257;
  Object globals = python::dictionaryOf(natives);
  if (globals == nullptr) return nullptr;
  CALL(int, PyDict_SetItemString, globals, "__builtins__", CALL(Object, PyEval_GetBuiltins));
  const auto all = python::sources();
  const auto agent = std::ranges::find_if(
      all, [](const python::Source& source) { return std::strcmp(source.name, "agent") == 0; });
  Object code = CALL(Object, Py_CompileString, agent->text, "<cuwhy>", kFileInput);
  return code != nullptr && CALL(Object, PyEval_EvalCode, code, globals, globals) != nullptr
             ? globals
             : nullptr;
}

// Not part of the process's state: a forked child inherits Py_AtExit's list.
bool isEndWatched = false;

// A program that embeds Python may start it again, even from another library.
void onInterpreterEnded() {
  isEndWatched = false;
  if (auto* agent = Process::current().stateIfMade<Agent>()) {
    agent->isCallPending = false;
    agent->globals = nullptr;
    agent->isBroken = false;
  }
  forgetInterpreter();
}

// A pending call. Returning -1 raises the current exception in the job's own code.
int runInInterpreter(void* /*unused*/) {
  const KeepErrno keepErrno;
  Agent& agent = processState<Agent>();
  agent.isCallPending = false;
  if (!isEndWatched) isEndWatched = CALL(int, Py_AtExit, onInterpreterEnded) == 0;
  if (agent.isBroken || CALL(Object, PyErr_Occurred) != nullptr) return 0;

  if (agent.globals == nullptr) agent.globals = loadAgent();
  if (agent.globals == nullptr) {
    if (CALL(int, PyErr_ExceptionMatches, *PYTHON_SYMBOL(PyExc_Exception, Object*)) == 0) return -1;
    CALL(void, PyErr_Clear);
    agent.isBroken = true;
    ownWork([] {
      Process::current().reportLayerOff("names and exceptions", "this Python cannot run the agent");
    });
    return 0;
  }
  // The agent keeps its own errors to itself. What comes out is the job's, such as Ctrl-C.
  const auto succeeds = [&](const char* function) {
    Object result = CALL(Object, PyObject_CallObject,
                         CALL(Object, PyDict_GetItemString, agent.globals, function), Object{});
    CALL(void, Py_DecRef, result);
    return result != nullptr;
  };
  if (agent.wantsNewest.exchange(false) && !succeeds("on_new_block")) return -1;
  if (agent.wantsSample.exchange(false) && !succeeds("on_sample")) return -1;
  if (agent.wantsNames.exchange(false) && !succeeds("on_failure")) return -1;
  return agent.wantsKeepers.exchange(false) && !succeeds("on_refusal") ? -1 : 0;
}

// Python's atexit calls this. The agent is loaded only if there is an exception for it to report.
Object reportWithoutAgent(Object /*self*/, Object /*arguments*/) {
  const auto* agent = Process::current().stateIfMade<Agent>();
  const bool hasAgent = agent != nullptr && (agent->globals != nullptr || agent->isBroken);
  if (!hasAgent && CALL(Object, PySys_GetObject, "last_value") != nullptr) {
    if (Object globals = loadAgent()) {
      CALL(void, Py_DecRef,
           CALL(Object, PyObject_CallObject,
                CALL(Object, PyDict_GetItemString, globals, "report_uncaught"), Object{}));
    }
    CALL(void, PyErr_Clear);
  }
  return CALL(Object, PyBool_FromLong, 1L);
}

int registerAtExit(void* /*unused*/) {
  const KeepErrno keepErrno;
  if (CALL(Object, PyErr_Occurred) != nullptr) return 0;
  static Method definition{"cuwhy_at_exit", reinterpret_cast<void*>(reportWithoutAgent)};
  Object module = CALL(Object, PyImport_ImportModule, "atexit");
  Object function = module != nullptr
                        ? CALL(Object, PyCFunction_NewEx, &definition, Object{}, Object{})
                        : nullptr;
  const auto callMethod =
      PYTHON_SYMBOL(PyObject_CallMethod, Object (*)(Object, const char*, const char*, ...));
  Object result = function != nullptr ? callMethod(module, "register", "O", function) : nullptr;
  for (Object owned : {result, function, module}) CALL(void, Py_DecRef, owned);
  if (result != nullptr) return 0;
  // KeyboardInterrupt must reach the job.
  if (CALL(int, PyErr_ExceptionMatches, *PYTHON_SYMBOL(PyExc_Exception, Object*)) == 0) return -1;
  CALL(void, PyErr_Clear);
  return 0;
}

}  // namespace

void watchForExceptions() noexcept {
  static std::atomic<bool> isWatching = false;
  if (isWatching) return;
  ownWork([] {
    const auto addPendingCall = PYTHON_SYMBOL(Py_AddPendingCall, int (*)(int (*)(void*), void*));
    if (python::isRunning() && addPendingCall != nullptr && !isWatching.exchange(true))
      addPendingCall(registerAtExit, nullptr);
  });
}

void startAgent() {
  if (!python::isRunning()) return;
  Agent& agent = processState<Agent>();
  const auto addPendingCall = PYTHON_SYMBOL(Py_AddPendingCall, int (*)(int (*)(void*), void*));
  if (addPendingCall == nullptr || agent.isCallPending.exchange(true)) return;
  if (addPendingCall(runInInterpreter, nullptr) != 0) agent.isCallPending = false;
}

bool noteBackwardPass() {
  Agent& agent = processState<Agent>();
  if (agent.isAlwaysNaming) {
    askForNames();
    return true;
  }
  // By the second, the optimizer has its state.
  const uint32_t passes = agent.passes < 2 ? ++agent.passes : 3;
  if (passes == 2) {
    agent.wantsSample = true;
    startAgent();
  }
  return passes < 2;
}

void noteDeviceRead() {
  Agent& agent = processState<Agent>();
  if (agent.hasRead.load(std::memory_order_relaxed) || agent.hasRead.exchange(true) ||
      agent.passes != 0)
    return;
  agent.wantsSample = true;
  startAgent();
}

void askForNewestNames() {
  processState<Agent>().wantsNewest = true;
  startAgent();
}

void noteUnraisedRefusal() { processState<Agent>().isRefusalUnraised = true; }

void askForNames(bool wasRefusedMemory) {
  processState<Agent>().isRefusalUnraised = false;
  if (wasRefusedMemory) processState<Agent>().wantsKeepers = true;
  processState<Agent>().wantsNames = true;
  startAgent();
}

}  // namespace cuwhy
