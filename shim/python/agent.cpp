#include "python/agent.h"

#include "common/secrets.h"
#include "python/api.h"
#include "python/stack.h"
#include "record/process.h"

asm(".pushsection .rodata\n"
    "cuwhyAgentSource: .incbin \"" CUWHY_AGENT_SOURCE
    "\"\n"
    ".byte 0\n"
    ".popsection");
extern "C" const char cuwhyAgentSource[] __attribute__((visibility("hidden")));

// All of these are in CPython's stable ABI.
#define CALL(Result, name, ...) \
  callPython<Result>(PYTHON_SYMBOL(name, void*) __VA_OPT__(, ) __VA_ARGS__)

namespace cuwhy {
namespace {

using python::Object;

// The kinds of message from agent.py that are not a format::NameKind.
constexpr int kException = 100;
constexpr int kExiting = 101;

struct Agent {
  static constexpr StateKind kKind = StateKind::Agent;

  std::atomic<bool> isCallPending = false;
  std::atomic<bool> wantsNames = false;
  // Only the interpreter's main thread touches these.
  Object globals = nullptr;
  bool isBroken = false;
};

template <class Result, class... Arguments>
Result callPython(void* function, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

void record(int kind, uint64_t address, std::string_view texts) {
  // PyTorch stops a forked child before its first call, so that has no log yet.
  const bool wasKeptFromCuda =
      kind == kException && texts.find("CUDA in forked") != std::string_view::npos;
  Log* log = wasKeptFromCuda ? Process::current().log() : Process::current().logIfOpen();
  if (log == nullptr) return;
  if (kind == kExiting) {
    stopWalkingOtherThreads(*log);
  } else if (kind == kException) {
    std::string masked;
    const auto parts = format::splitTexts(texts);
    for (size_t i = 0; i < parts.size(); ++i) {
      format::appendText(masked, i < 3 ? maskSecrets(parts[i]) : parts[i]);
    }
    log->append(format::Exception{}, masked);
  } else {
    log->append(format::Name{.address = address, .kind = static_cast<format::NameKind>(kind)},
                texts);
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

// Null with an exception set.
Object loadAgent() {
  constexpr int kFileInput = 257;
  constexpr int kTakesTuple = 1;
  static struct {
    const char* name = "send";
    Object (*function)(Object, Object) = send;
    int flags = kTakesTuple;
    const char* doc = nullptr;
  } definition;

  Object globals = CALL(Object, PyDict_New);
  Object function = CALL(Object, PyCFunction_NewEx, &definition, Object{}, Object{});
  if (globals == nullptr || function == nullptr) return nullptr;
  CALL(int, PyDict_SetItemString, globals, "send", function);
  CALL(int, PyDict_SetItemString, globals, "__builtins__", CALL(Object, PyEval_GetBuiltins));
  Object code = CALL(Object, Py_CompileString, &cuwhyAgentSource[0], "<cuwhy>", kFileInput);
  return code != nullptr && CALL(Object, PyEval_EvalCode, code, globals, globals) != nullptr
             ? globals
             : nullptr;
}

// Outlives a fork, as the interpreter's own list does.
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

// -1 raises the exception that is set in the job's own code.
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
  if (!agent.wantsNames.exchange(false)) return 0;
  // The agent keeps its own errors to itself. What comes out is the job's, such as Ctrl-C.
  Object result = CALL(Object, PyObject_CallObject,
                       CALL(Object, PyDict_GetItemString, agent.globals, "on_failure"), Object{});
  CALL(void, Py_DecRef, result);
  return result != nullptr ? 0 : -1;
}

}  // namespace

void startAgent() {
  if (!python::isRunning()) return;
  Agent& agent = processState<Agent>();
  const auto addPendingCall = PYTHON_SYMBOL(Py_AddPendingCall, int (*)(int (*)(void*), void*));
  if (addPendingCall == nullptr || agent.isCallPending.exchange(true)) return;
  if (addPendingCall(runInInterpreter, nullptr) != 0) agent.isCallPending = false;
}

void askForNames() {
  processState<Agent>().wantsNames = true;
  startAgent();
}

}  // namespace cuwhy
