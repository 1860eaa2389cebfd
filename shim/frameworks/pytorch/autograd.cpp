#include "frameworks/pytorch/autograd.h"

#include <pthread.h>

#include <cstring>
#include <list>

#include "frameworks/hook.h"
#include "frameworks/pytorch/thread.h"
#include "python/agent.h"
#include "python/stack.h"
#include "record/node_classes.h"
#include "record/origin.h"
#include "record/process.h"

namespace cuwhy {

struct RunningNode {
  const void* node;
  const RunningNode* outer;
  // Filled in on first use: many nodes allocate nothing.
  mutable uint32_t forwardStack = 0;
  mutable uint16_t id = 0;
};

// The Python stacks of one thread's latest nodes. Each thread numbers its own from zero.
struct ForwardStacks {
  static constexpr uint64_t kWindow = 1 << 17;

  const Log* log = nullptr;  // another after a fork
  std::atomic<uint64_t> first = 0;
  std::atomic<uint64_t> end = 0;
  std::atomic<uint64_t> endedAt = 0;  // when its thread ended, counted in threads; 0 while it lives
  std::array<std::atomic<uint32_t>, kWindow> stacks;

  std::optional<uint32_t> stackOf(uint64_t number) const {
    const uint64_t after = end;
    if (number < first || after - number - 1 >= kWindow) return std::nullopt;
    return stacks[number % kWindow].load(std::memory_order_relaxed);
  }
};

namespace {

constexpr uint64_t kNoNumber = UINT64_MAX;
constexpr size_t kEndedThreadsKept = 8;

struct Autograd {
  std::atomic<uint64_t> lastNumber = 0;  // of the node that ran last
  std::atomic<bool> countsPasses = true;
  std::atomic<bool> isChecked = false;
  std::atomic<bool> isLayoutWrong = false;
  // Most jobs make all their nodes on the main thread, whose stacks are then read without the lock.
  std::atomic<const ForwardStacks*> mainThreadOnly = nullptr;
  std::atomic<uint64_t> threadsEnded = 0;
  SpinLock lock;
  std::list<ForwardStacks> threads;
  std::optional<pthread_key_t> endOfThread;
};

void noteEndOfThread(void* table) {
  auto* ended = static_cast<ForwardStacks*>(table);
  if (Process::current().owns(ended->log)) {
    ended->endedAt = ++processState<Autograd>().threadsEnded;
  }
  torchThread.forwardStacks = nullptr;
}

// DataParallel starts new threads for every forward pass, and they are gone by the backward one.
[[gnu::cold, gnu::noinline]] ForwardStacks& startForwardStacks(const Log& log, uint64_t number) {
  ForwardStacks*& own = torchThread.forwardStacks;
  auto& autograd = processState<Autograd>();
  const std::scoped_lock lock(autograd.lock);
  autograd.threads.remove_if([&](const ForwardStacks& table) {
    return table.endedAt != 0 && table.endedAt + kEndedThreadsKept <= autograd.threadsEnded;
  });
  own = &autograd.threads.emplace_back();
  own->log = &log;
  own->first = number;
  // The main thread's stacks are never freed.
  const bool isMain = log.threadId() == log.header().file.pid;
  autograd.mainThreadOnly = isMain && autograd.threads.size() == 1 ? own : nullptr;
  if (isMain) return *own;
  if (!autograd.endOfThread &&
      pthread_key_create(&autograd.endOfThread.emplace(), noteEndOfThread) != 0) {
    autograd.endOfThread.reset();
  }
  if (autograd.endOfThread) pthread_setspecific(*autograd.endOfThread, own);
  return *own;
}

// Null if it has made no node in this process.
ForwardStacks* stacksOfThisThread(const Log& log) {
  ForwardStacks* own = torchThread.forwardStacks;
  return own != nullptr && own->log == &log ? own : nullptr;
}

// Node's first field. It follows the vtable pointer and the base class, which is a weak pointer to
// the node in older versions, and one word of reference counts in newer ones.
uint64_t sequenceNumberOf(const void* node) {
  const auto word = [&](size_t index) {
    return format::load<uint64_t>({static_cast<const char*>(node) + 8 * index, 8});
  };
  return word(word(1) == reinterpret_cast<uintptr_t>(node) ? 3 : 2);
}

// Where two threads could have made the node at different lines, neither is given.
[[gnu::noinline]] uint32_t findAmongThreads(const Log& log, uint64_t number, bool isNested) {
  auto& autograd = processState<Autograd>();
  const ForwardStacks* own = stacksOfThisThread(log);
  const std::scoped_lock lock(autograd.lock);
  // A nested pass belongs to a checkpoint, whose forward part this thread has just run again.
  const auto ownStack = own != nullptr ? own->stackOf(number) : std::nullopt;
  if (isNested && ownStack) return *ownStack;
  for (const bool wantsLiving : {true, false}) {
    std::optional<uint32_t> found;
    for (const ForwardStacks& table : autograd.threads) {
      const auto stack = &table != own && (table.endedAt == 0) == wantsLiving
                             ? table.stackOf(number)
                             : std::nullopt;
      if (stack && found && *stack != *found) return 0;
      if (stack) found = stack;
    }
    if (found) return *found;
  }
  return ownStack.value_or(0);
}

// An AccumulateGrad node always has the highest number, which shows whether we read the right
// field.
void checkLayout(const void* node) {
  auto& autograd = processState<Autograd>();
  if (autograd.isChecked || std::strcmp(classOf(node), "N5torch8autograd14AccumulateGradE") != 0 ||
      autograd.isChecked.exchange(true) || sequenceNumberOf(node) == kNoNumber) {
    return;
  }
  autograd.isLayoutWrong = true;
  Process::current().reportLayerOff("forward lines",
                                    "this PyTorch's autograd nodes are not laid out as expected");
}

[[gnu::cold, gnu::noinline]] void prepareNode(const Log& log, const void* node) {
  ownWork([&] {
    checkLayout(node);
    auto& autograd = processState<Autograd>();
    // A pass runs its nodes from the newest to the oldest. The interpreter answers when it is over,
    // with the gradients in place.
    const uint64_t number = sequenceNumberOf(node);
    if (autograd.isLayoutWrong ||
        (number != kNoNumber && number >= autograd.lastNumber.exchange(number)))
      autograd.countsPasses = noteBackwardPass();
    if (autograd.isChecked && !autograd.countsPasses) torchThread.checkedLog = &log;
  });
}

[[gnu::cold, gnu::noinline]] void recordBackwardError(Log& log) {
  ownWork([&] {
    log.append(format::BackwardError{.origin = recordOrigin(log, false)});
    askForNames();
  });
}

[[gnu::hot, gnu::flatten, gnu::noinline]] void describe(Log& log, const RunningNode& running) {
  auto& autograd = processState<Autograd>();
  running.id = recordNodeClass(log, running.node);
  if (autograd.isLayoutWrong) return;
  const uint64_t number = sequenceNumberOf(running.node);
  if (const ForwardStacks* sole = autograd.mainThreadOnly.load(std::memory_order_acquire)) {
    running.forwardStack = sole->stackOf(number).value_or(0);
  } else {
    running.forwardStack = findAmongThreads(log, number, running.outer != nullptr);
  }
}

}  // namespace

format::Origin withAutogradState(Log& log, uint32_t pythonStack) {
  if (const RunningNode* running = torchThread.runningNode) {
    if (running->id == 0) describe(log, *running);
    return {.pythonStack = pythonStack, .forwardStack = running->forwardStack, .node = running->id};
  }
  if (pythonStack == 0) return {};
  const auto isGradEnabled = SOLE_FUNCTION(bool (*)(), "_ZN3c108GradMode10is_enabledEv");
  const bool hasGrad = isGradEnabled == nullptr || isGradEnabled();
  const uint16_t ifGrad = torchThread.hasMadeNode ? format::Origin::kBuildsGraph : 0;
  return {.pythonStack = pythonStack, .flags = hasGrad ? ifGrad : format::Origin::kWithoutGrad};
}

SOLE_HOOK(uint64_t, takeSequenceNumber, "_ZN2at15sequence_number17get_and_incrementEv") {
  const uint64_t number = real_takeSequenceNumber()();
  torchThread.hasMadeNode = true;
  if (Log* log = Process::current().logIfOpen()) {
    ownWork([&] {
      ForwardStacks* known = stacksOfThisThread(*log);
      ForwardStacks& table = known != nullptr ? *known : startForwardStacks(*log, number);
      table.stacks[number % ForwardStacks::kWindow].store(recordPythonStack(*log),
                                                          std::memory_order_relaxed);
      table.end.store(number + 1, std::memory_order_release);
    });
  }
  return number;
}

SOLE_HOOK(
    void, evaluateFunction,
    "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_"
    "11InputBufferERKS2_INS0_10ReadyQueueEE",
    Word engine, Word task, const void* node, Word inputs, Word queue) {
  const RunningNode running{node, torchThread.runningNode};
  const Scoped<const RunningNode> scoped(torchThread.runningNode, &running);
  Log* log = Process::current().logIfOpen();
  if (log != nullptr && log != torchThread.checkedLog) {
    prepareNode(*log, node);
  }
  OnUnwind guard{[&] {
    if (log != nullptr) recordBackwardError(*log);
  }};
  real_evaluateFunction()(engine, task, node, inputs, queue);
  guard.isDone = true;
}

}  // namespace cuwhy
