// Paddle makes a node just before each forward operator, and runs the nodes on the thread that
// calls backward. A node's address leads back to its forward line.
#include "frameworks/paddle/backward.h"

#include "frameworks/hook.h"
#include "python/agent.h"
#include "python/stack.h"
#include "record/node_classes.h"
#include "record/process.h"

namespace cuwhy::paddle {
namespace {

// A node takes over 1 KiB, so nodes within 128 MiB of each other have a word each. Any other may
// take its place, and it then has no line.
struct NodeStacks {
  std::array<std::atomic<uint64_t>, 1 << 17> words{};  // part of the address, then the stack

  std::atomic<uint64_t>& wordOf(const void* node) {
    return words[(reinterpret_cast<uintptr_t>(node) >> 10) % words.size()];
  }
  static uint64_t tagOf(const void* node) { return reinterpret_cast<uintptr_t>(node) >> 4 << 32; }
};

// Its arguments differ between versions, but all go in words.
using RunBackward = Word (*)(Word, Word, Word, Word, Word, Word, Word, Word, Word);

template <class... Words>
Word runPass(RunBackward real, Words... words) {
  // A recomputed layer runs a pass inside a node.
  const OnUnwind restore{[outer = thread] {
    thread.isInPass = outer.isInPass;
    thread.node = outer.node;
    thread.forwardStack = outer.forwardStack;
  }};
  thread.isInPass = true;
  const Word result = real(words...);
  if (Process::current().logIfOpen() != nullptr) ownWork(noteBackwardPass);
  return result;
}

}  // namespace

void addBackwardState(Log& /*log*/, format::Origin& origin) {
  origin.node = thread.node;
  origin.forwardStack = thread.forwardStack;
  if (thread.node != 0) return;
  // Setting stop_gradient makes a node too, but on a line of its own.
  if (thread.stackOfNewNode == origin.pythonStack) {
    origin.flags |= format::Origin::kBuildsGraph;
  } else if (thread.isWithoutGrad) {
    origin.flags |= format::Origin::kWithoutGrad;
  }
}

// Each operator asks this first.
SOLE_HOOK(bool, hasGrad, "_ZNK6paddle10imperative6Tracer7HasGradEv", Word tracer) {
  const bool answer = real_hasGrad()(tracer);
  thread.isWithoutGrad = !answer;
  if (!answer) thread.stackOfNewNode.reset();
  return answer;
}

SOLE_HOOK(void, makeNode, "_ZN3egr12GradNodeBaseC2Emm", const void* node, Word inputs,
          Word outputs) {
  real_makeNode()(node, inputs, outputs);
  if (Log* log = Process::current().logIfOpen()) {
    ownWork([&] {
      const uint32_t stack = recordPythonStack(*log);
      thread.stackOfNewNode = stack;
      processState<NodeStacks>().wordOf(node).store(NodeStacks::tagOf(node) | stack,
                                                    std::memory_order_relaxed);
    });
  }
}

// The pass calls this just before it runs a node.
SOLE_HOOK(void, checkNode, "_ZN3egr23EnforceGradNodeHasInputEPNS_12GradNodeBaseE",
          const void* node) {
  if (Log* log = thread.isInPass ? Process::current().logIfOpen() : nullptr) {
    ownWork([&] {
      const uint64_t word = processState<NodeStacks>().wordOf(node).load(std::memory_order_relaxed);
      const bool isItsOwn = word >> 32 == NodeStacks::tagOf(node) >> 32;
      thread.forwardStack = isItsOwn ? static_cast<uint32_t>(word) : 0;
      thread.node = recordNodeClass(*log, node);
    });
  }
  real_checkNode()(node);
}

#define BACKWARD_HOOK(name, symbol)                                                             \
  SOLE_HOOK(Word, name, symbol, Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, \
            Word i) {                                                                           \
    return runPass(real_##name(), a, b, c, d, e, f, g, h, i);                                   \
  }
#define RUN_BACKWARD "_ZN3egr11RunBackwardERKSt6vectorIN6paddle6TensorESaIS2_EES6_bbS6_bS6_"

BACKWARD_HOOK(runBackward, RUN_BACKWARD "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE")
BACKWARD_HOOK(olderRunBackward, RUN_BACKWARD)

}  // namespace cuwhy::paddle
