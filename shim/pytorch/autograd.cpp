#include "pytorch/autograd.h"

#include <pthread.h>

#include <cstring>
#include <list>
#include <typeinfo>

#include "common/settings.h"
#include "python/agent.h"
#include "python/stack.h"
#include "pytorch/hook.h"
#include "record/interner.h"
#include "record/origin.h"
#include "record/process.h"

namespace cuwhy {

struct RunningNode {
  const void* node;
  const RunningNode* outer;
  // Filled in on first use: many nodes allocate nothing.
  mutable std::optional<std::pair<uint16_t, uint32_t>> nodeAndForwardStack;
};

// The Python stacks of one thread's latest nodes. Each thread numbers its own from zero.
struct ForwardLines {
  static constexpr uint64_t kWindow = 1 << 17;

  const Log* log = nullptr;  // another after a fork
  std::atomic<uint64_t> first = 0;
  std::atomic<uint64_t> end = 0;
  std::atomic<uint64_t> endedAt = 0;  // when its thread ended, counted in threads; 0 while it lives
  std::array<std::atomic<uint32_t>, kWindow> stacks;

  std::optional<uint32_t> stackOf(uint64_t number) const {
    if (number < first || number >= end || end - number > kWindow) return std::nullopt;
    return stacks[number % kWindow].load(std::memory_order_relaxed);
  }
};

namespace {

constexpr uint64_t kNoNumber = UINT64_MAX;
constexpr size_t kEndedThreadsKept = 8;

struct Autograd {
  static constexpr StateKind kKind = StateKind::Autograd;

  const bool isAlwaysNaming = !variable(kAlwaysNameVariable).empty();
  std::atomic<bool> isChecked = false;
  std::atomic<bool> areNumbersWrong = false;
  // Most jobs make all their nodes on the main thread, whose lines are then read without the lock.
  std::atomic<const ForwardLines*> soleLines = nullptr;
  std::atomic<uint64_t> threadsEnded = 0;
  SpinLock lock;
  std::list<ForwardLines> threads;
  std::optional<pthread_key_t> endOfThread;
  Interner nodes;
};

void noteEndOfThread(void* lines) {
  auto* ended = static_cast<ForwardLines*>(lines);
  if (Process::current().owns(ended->log)) {
    ended->endedAt = ++processState<Autograd>().threadsEnded;
  }
  cuwhyThread.forwardLines = nullptr;
}

// DataParallel starts new threads for every forward pass, and they are gone by the backward one.
[[gnu::cold, gnu::noinline]] ForwardLines& startLines(const Log& log, uint64_t number) {
  ForwardLines*& own = cuwhyThread.forwardLines;
  auto& autograd = processState<Autograd>();
  const std::scoped_lock lock(autograd.lock);
  autograd.threads.remove_if([&](const ForwardLines& lines) {
    return lines.endedAt != 0 && lines.endedAt + kEndedThreadsKept <= autograd.threadsEnded;
  });
  own = &autograd.threads.emplace_back();
  own->log = &log;
  own->first = number;
  // The main thread's lines are never freed.
  const bool isMain = log.threadId() == log.header().file.pid;
  autograd.soleLines = isMain && autograd.threads.size() == 1 ? own : nullptr;
  if (isMain) return *own;
  if (!autograd.endOfThread &&
      pthread_key_create(&autograd.endOfThread.emplace(), noteEndOfThread) != 0) {
    autograd.endOfThread.reset();
  }
  if (autograd.endOfThread) pthread_setspecific(*autograd.endOfThread, own);
  return *own;
}

// Null if it has made no node in this process.
ForwardLines* linesOfThisThread() {
  ForwardLines* own = cuwhyThread.forwardLines;
  return own != nullptr && Process::current().owns(own->log) ? own : nullptr;
}

// Node's first field, after what it inherits: a weak pointer to itself, or later a word of counts.
uint64_t sequenceNumberOf(const void* node) {
  std::array<uint64_t, 4> words{};
  std::memcpy(words.data(), node, sizeof words);
  return words[1] == reinterpret_cast<uintptr_t>(node) ? words[3] : words[2];
}

// Where two threads could have made the node at different lines, neither is given.
[[gnu::noinline]] uint32_t findAmongThreads(Autograd& autograd, uint64_t number, bool isNested) {
  const ForwardLines* own = linesOfThisThread();
  const std::scoped_lock lock(autograd.lock);
  // A nested pass belongs to a checkpoint, whose forward part this thread has just run again.
  const auto ownStack = own != nullptr ? own->stackOf(number) : std::nullopt;
  if (isNested && ownStack) return *ownStack;
  for (const bool wantsLiving : {true, false}) {
    std::optional<uint32_t> found;
    for (const ForwardLines& lines : autograd.threads) {
      const auto stack = &lines != own && (lines.endedAt == 0) == wantsLiving
                             ? lines.stackOf(number)
                             : std::nullopt;
      if (stack && found && *stack != *found) return 0;
      if (stack) found = stack;
    }
    if (found) return *found;
  }
  return ownStack.value_or(0);
}

// Every polymorphic object begins with its table, and the entry before that is its type.
const std::type_info* const* tableOf(const void* node) {
  return *static_cast<const std::type_info* const* const*>(node);
}

const char* classOf(const void* node) { return tableOf(node)[-1]->name(); }

// One class of node always has the highest number, which shows whether we read the right field.
void checkLayout(const void* node) {
  auto& autograd = processState<Autograd>();
  if (autograd.isChecked || std::strcmp(classOf(node), "N5torch8autograd14AccumulateGradE") != 0 ||
      autograd.isChecked.exchange(true) || sequenceNumberOf(node) == kNoNumber) {
    return;
  }
  autograd.areNumbersWrong = true;
  Process::current().reportLayerOff("forward lines",
                                    "this PyTorch's autograd nodes are not laid out as expected");
}

[[gnu::cold, gnu::noinline]] void prepareNode(const void* node) {
  ownWork([&] {
    checkLayout(node);
    // The interpreter answers when the pass is over, with the gradients in place.
    if (processState<Autograd>().isAlwaysNaming) askForNames();
  });
}

[[gnu::cold, gnu::noinline]] void recordBackwardError(Log& log) {
  ownWork([&] {
    log.append(format::BackwardError{.origin = recordOrigin(log, false)});
    askForNames();
  });
}

std::pair<uint16_t, uint32_t> describe(Log& log, const RunningNode& running) {
  auto& autograd = processState<Autograd>();
  const uint32_t id = autograd.nodes.intern(
      log, reinterpret_cast<uintptr_t>(tableOf(running.node)), [&](uint32_t fresh) {
        log.append(format::AutogradNode{.id = fresh}, classOf(running.node));
      });
  if (autograd.areNumbersWrong) return {id, 0};
  const uint64_t number = sequenceNumberOf(running.node);
  const ForwardLines* sole = autograd.soleLines.load(std::memory_order_acquire);
  return {id, sole != nullptr ? sole->stackOf(number).value_or(0)
                              : findAmongThreads(autograd, number, running.outer != nullptr)};
}

}  // namespace

void addAutogradState(Log& log, format::Origin& origin) {
  if (const RunningNode* running = cuwhyThread.runningNode) {
    if (!running->nodeAndForwardStack) running->nodeAndForwardStack = describe(log, *running);
    std::tie(origin.node, origin.forwardStack) = *running->nodeAndForwardStack;
  } else if (origin.pythonStack != 0) {
    static constinit SoleFunction<bool (*)()> isGradEnabled("_ZN3c108GradMode10is_enabledEv");
    const auto ask = isGradEnabled.get();
    if (ask != nullptr && !ask()) {
      origin.flags = format::Origin::kWithoutGrad;
    } else if (cuwhyThread.hasMadeNode) {
      origin.flags = format::Origin::kBuildsGraph;
    }
  }
}

TORCH_HOOK(uint64_t, takeSequenceNumber, "_ZN2at15sequence_number17get_and_incrementEv") {
  const uint64_t number = real_takeSequenceNumber()();
  cuwhyThread.hasMadeNode = true;
  if (Log* log = Process::current().logIfOpen()) {
    ownWork([&] {
      ForwardLines* known = linesOfThisThread();
      ForwardLines& lines = known != nullptr ? *known : startLines(*log, number);
      lines.stacks[number % ForwardLines::kWindow].store(recordPythonStack(*log),
                                                         std::memory_order_relaxed);
      lines.end.store(number + 1, std::memory_order_release);
    });
  }
  return number;
}

TORCH_HOOK(
    void, evaluateFunction,
    "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_"
    "11InputBufferERKS2_INS0_10ReadyQueueEE",
    Word engine, Word task, const void* node, Word inputs, Word queue) {
  const RunningNode running{node, cuwhyThread.runningNode};
  const Scoped<const RunningNode> scoped(cuwhyThread.runningNode, &running);
  Log* log = Process::current().logIfOpen();
  const auto* autograd = Process::current().stateIfMade<Autograd>();
  if (log != nullptr && (autograd == nullptr || !autograd->isChecked || autograd->isAlwaysNaming)) {
    prepareNode(node);
  }
  OnUnwind guard{[&] {
    if (log != nullptr) recordBackwardError(*log);
  }};
  real_evaluateFunction()(engine, task, node, inputs, queue);
  guard.isDone = true;
}

}  // namespace cuwhy
