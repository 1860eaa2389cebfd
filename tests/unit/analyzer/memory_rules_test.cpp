// Each rule about GPU memory, and each order that matters between two of them.
#include "fact_builders.h"

namespace cuwhy {
namespace {

using enum Cause;
using enum Confidence;

Facts fullGpu() { return refusal({.live = 7800_MiB, .request = 200_MiB}); }

Stack inPackage(const std::string& file, const char* function) {
  return {{.function = function, .file = "/env/site-packages/" + file, .line = 1, .isPython = true},
          stackAt(10).front()};
}

Facts withLeak(Facts facts, uint64_t bytes) {
  facts.leak = {
      .lines = {{.stack = stackAt(7), .bytes = bytes, .count = 50, .bytesEachTime = bytes / 50}},
      .bytes = bytes,
      .bytesEachTime = bytes / 50,
      .times = 50};
  return facts;
}

Facts underCap(Facts facts, uint64_t bytes, bool onlyWarns = false) {
  facts.cap = {.bytes = bytes, .onlyWarns = onlyWarns};
  facts.memory->cap = bytes;
  if (!onlyWarns)
    facts.failure->capRefusal = {*facts.failure->requested, facts.memory->jobBytes() + 300_MiB};
  return facts;
}

Facts withAdam(Facts facts, uint64_t parameters, Position position) {
  facts.models = {{.name = "net",
                   .parameterBytes = parameters,
                   .trainedBytes = parameters,
                   .optimizer = "Adam"}};
  facts.holders.push_back(
      {.bytes = parameters, .count = 1, .category = Category::Parameter, .isTensor = true});
  facts.position = position;
  return facts;
}

Facts withGrownInput(Facts facts, uint64_t growth) {
  facts.grownInput = {stackAt(10), TensorShape{{8, 512}}, TensorShape{{8, 4096}}, 1_MiB, 8_MiB,
                      growth};
  return facts;
}

Facts withKeptGraphs(Facts facts) {
  facts.models = {{.address = 1, .isInEvalMode = true}};
  facts.forwardCalls = {
      .stack = stackAt(20), .module = 1, .count = 30, .liveBytes = 7_GiB, .keptBytes = 6_GiB};
  return facts;
}

Facts withSecondRank(Facts facts, uint64_t bytes) {
  facts.processes[0].rank = facts.processes[0].localRank = 0;
  facts.processes.push_back({.pid = 101, .rank = 1, .localRank = 1});
  facts.jobProcesses = {{.process = 0}, {.process = 1, .bytes = bytes, .usesAnotherGpu = true}};
  facts.memory->siblingProcesses = bytes;
  *facts.memory->tensors -= bytes;
  return facts;
}

Facts withOwnLimit() {
  Facts facts = refusal({.live = 700_MiB, .request = 100_MiB});
  facts.failure->call.api = facts.failure->record->api = format::Api::Framework;
  return facts;
}

Change firstChange(const Facts& facts) { return judge(facts).fixes.at(0).change; }

TEST(GpuTooSmall, LiveMemoryFillsTheGpu) {
  EXPECT_EQ(verdictOf(fullGpu()), Answered(GpuTooSmall, Likely));
  EXPECT_TRUE(judge(fullGpu()).alternatives.empty());
}

TEST(GpuTooSmall, IsInDoubtWhenEarlierStepsFitted) {
  Facts facts = fullGpu();
  facts.position = {.step = 3, .phase = Phase::Forward};
  EXPECT_EQ(verdictOf(facts), Answered(GpuTooSmall, Possible));
  EXPECT_TRUE(hasAlternative(facts, Unknown));
}

TEST(GpuTooSmall, IsInDoubtWhenTheDriverLeftMuchFree) {
  const Facts facts = refusal({.live = 7000_MiB, .request = 20_MiB});
  EXPECT_EQ(verdictOf(facts), Answered(GpuTooSmall, Possible));
  EXPECT_TRUE(hasAlternative(facts, Unknown));
}

TEST(GpuTooSmall, MayBeALeakWhenOneLineHoldsItAll) {
  Facts facts = fullGpu();
  facts.holders = {{.bytes = 7800_MiB, .count = 39, .isTensor = true}};
  EXPECT_EQ(verdictOf(facts), Answered(GpuTooSmall, Likely));
  EXPECT_TRUE(hasAlternative(facts, Cause::Leak));
}

TEST(Unknown, ARefusalOnAnEmptyGpu) {
  EXPECT_EQ(verdictOf(refusal({.live = 100_MiB, .request = 20_MiB})), Answered(Unknown, Possible));
}

TEST(Fragmentation, MuchIdleMemoryThatWouldHoldTheRequest) {
  const Facts facts = refusal({.live = 4_GiB, .idle = 3700_MiB, .request = 1_GiB});
  EXPECT_EQ(verdictOf(facts), Answered(Fragmentation, Likely));
  EXPECT_EQ(firstChange(facts).environment.at("PYTORCH_CUDA_ALLOC_CONF"),
            "expandable_segments:True");
}

TEST(Fragmentation, ALittleIdleMemoryIsOnlySuspected) {
  EXPECT_EQ(verdictOf(refusal({.live = 7500_MiB, .idle = 300_MiB, .request = 200_MiB})),
            Answered(GpuTooSmall, Likely));
  const Facts more = refusal({.live = 7300_MiB, .idle = 500_MiB, .request = 200_MiB});
  EXPECT_EQ(verdictOf(more), Answered(GpuTooSmall, Possible));
  EXPECT_TRUE(hasAlternative(more, Fragmentation));
}

TEST(Fragmentation, AStepPastCountingIsNotTheFirst) {
  Facts facts = refusal({.live = 6_GiB, .idle = 1700_MiB, .request = 200_MiB});
  facts.holders = {
      {.bytes = 6_GiB, .count = 2, .category = Category::Activation, .isTensor = true}};
  facts.position = {.step = 1, .phase = Phase::Forward};
  EXPECT_EQ(judge(facts).cause, GpuTooSmall);
  facts.position = {.phase = Phase::Forward, .isPastCounting = true};
  EXPECT_EQ(judge(facts).cause, Fragmentation);
}

TEST(Leak, ALargeOneIsProvenAndASmallOneLikely) {
  EXPECT_EQ(verdictOf(withLeak(fullGpu(), 5_GiB)), Answered(Cause::Leak, Proven));
  EXPECT_EQ(verdictOf(withLeak(fullGpu(), 300_MiB)), Answered(Cause::Leak, Likely));
  EXPECT_EQ(judge(withLeak(fullGpu(), 10_MiB)).cause, GpuTooSmall);
}

TEST(Leak, IsSuspectedInMemoryGainedAmongDroppedEvents) {
  Facts facts = fullGpu();
  facts.losses.bytesGainedUnseen = 2_GiB;
  EXPECT_EQ(verdictOf(facts), Answered(GpuTooSmall, Possible));
  EXPECT_TRUE(hasAlternative(facts, Cause::Leak));
}

TEST(OtherProcesses, ALargeNeighbourIsToBlameAndASmallerOneSuspected) {
  EXPECT_EQ(verdictOf(refusal({.live = 3700_MiB, .others = 4_GiB, .request = 200_MiB})),
            Answered(OtherProcesses, Likely));
  const Facts smaller = refusal({.live = 6300_MiB, .others = 1500_MiB, .request = 200_MiB});
  EXPECT_EQ(verdictOf(smaller), Answered(GpuTooSmall, Possible));
  EXPECT_TRUE(hasAlternative(smaller, OtherProcesses));
}

TEST(OtherProcesses, OneThatTookWhatTheJobHadIsProven) {
  Facts facts = refusal({.live = 7300_MiB, .others = 500_MiB, .request = 200_MiB});
  facts.processes[0].peak = 7600_MiB;
  facts.memory->otherProcessesAtStart = 0;
  EXPECT_EQ(verdictOf(facts), Answered(OtherProcesses, Proven));
}

TEST(GiantAllocation, NearAboveAndFarBeyondTheGpu) {
  EXPECT_EQ(verdictOf(refusal({.live = 1_GiB, .request = 7500_MiB})),
            Answered(GiantAllocation, Likely));
  EXPECT_EQ(verdictOf(refusal({.request = 9_GiB})), Answered(GiantAllocation, Proven));
  EXPECT_TRUE(firstChange(refusal({.request = 9_GiB})).values.contains("pieces"));
  EXPECT_TRUE(firstChange(refusal({.request = 5000_GiB})).values.empty());
}

TEST(GiantAllocation, ACubeIsNoSquare) {
  Facts facts = refusal({.request = 32_GiB});
  facts.failure->tensor = {.sizes = {2048, 2048, 2048}, .dtype = "float32"};
  EXPECT_EQ(judge(facts).fixes.size(), 1U);
  facts.failure->tensor->sizes = {8, 32768, 32768};
  EXPECT_EQ(judge(facts).fixes.size(), 2U);
}

TEST(CapReached, GivesTheLeastCapThatPasses) {
  const Facts facts = underCap(refusal({.live = 600_MiB, .request = 200_MiB}), 1_GiB);
  EXPECT_EQ(verdictOf(facts), Answered(CapReached, Proven));
  EXPECT_EQ(firstChange(facts).environment.at("CUWHY_CAP"), "1100M");
}

TEST(FrameworkLimit, TheFractionIsOfTheGpuUnlessACapIsEnforced) {
  EXPECT_EQ(verdictOf(withOwnLimit()), Answered(FrameworkLimit, Likely));
  EXPECT_EQ(firstChange(withOwnLimit()).values.at("fraction"), 0.10);
  EXPECT_EQ(firstChange(underCap(withOwnLimit(), 1_GiB, true)).values.at("fraction"), 0.10);
}

TEST(InputGrew, GivesTheSizeThatHasFitted) {
  const Facts facts = withGrownInput(fullGpu(), 3_GiB);
  EXPECT_EQ(verdictOf(facts), Answered(InputGrew, Likely));
  EXPECT_EQ(firstChange(facts).values.at("size"), 512);
  EXPECT_EQ(judge(withGrownInput(fullGpu(), 10_MiB)).cause, GpuTooSmall);
  const Facts barely = refusal({.live = 7680_MiB, .request = 2_MiB});
  EXPECT_EQ(judge(withGrownInput(barely, 4_MiB)).cause, GpuTooSmall);
  EXPECT_EQ(judge(withGrownInput(barely, 40_MiB)).cause, InputGrew);
}

TEST(GraphKeptInEval, GraphsPileUpInEvaluationMode) {
  EXPECT_EQ(verdictOf(withKeptGraphs(fullGpu())), Answered(GraphKeptInEval, Proven));
}

TEST(OptimizerState, TheStateDoesNotFitAtAnyBatch) {
  EXPECT_EQ(verdictOf(withAdam(fullGpu(), 2500_MiB, {1, Phase::Optimizer})),
            Answered(OptimizerState, Proven));
  EXPECT_EQ(judge(withAdam(fullGpu(), 100_MiB, {1, Phase::Forward})).cause, GpuTooSmall);
}

TEST(OptimizerState, WithoutTensorsTheStackSuggestsIt) {
  Facts facts = fullGpu();
  facts.coverage.tensors = false;
  facts.failure->stack = inPackage("paddle/optimizer/adam.py", "step");
  EXPECT_EQ(verdictOf(facts), Answered(OptimizerState, Possible));
  EXPECT_TRUE(hasAlternative(facts, GpuTooSmall));
}

TEST(CheckpointLoad, ComesBeforeNeighboursWhichStayAnAlternative) {
  Facts facts = refusal({.live = 3700_MiB, .others = 4_GiB, .request = 200_MiB});
  facts.failure->stack = inPackage("torch/serialization.py", "load");
  EXPECT_EQ(verdictOf(facts), Answered(CheckpointLoad, Likely));
  EXPECT_TRUE(hasAlternative(facts, OtherProcesses));
}

TEST(RanksOnOneGpu, AnotherRanksMemoryBelongsElsewhere) {
  EXPECT_EQ(verdictOf(withSecondRank(fullGpu(), 3_GiB)), Answered(RanksOnOneGpu, Likely));
  EXPECT_EQ(verdictOf(withSecondRank(fullGpu(), 300_MiB)), Answered(RanksOnOneGpu, Possible));
}

TEST(Preallocation, IsNotTheCauseWhereThatBlockIsThePoolThatFilled) {
  Facts facts = refusal({.direct = 6_GiB, .request = 3_GiB});
  facts.failure->isTensorRefusal = false;
  facts.holders = {{.bytes = 6_GiB, .count = 1, .stack = inPackage("jax/core.py", "start")}};
  facts.failure->stack = facts.holders[0].stack;
  EXPECT_EQ(judge(facts).cause, Preallocation);
  facts = raising(facts, "JaxRuntimeError",
                  "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 3.00GiB.");
  EXPECT_EQ(judge(facts).cause, GpuTooSmall);
}

TEST(Preallocation, AnotherFrameworksBlockIsHeldOrRefused) {
  Facts held = refusal({.live = 1700_MiB, .direct = 6_GiB, .request = 200_MiB});
  held.holders = {{.bytes = 6_GiB, .count = 1, .stack = inPackage("jax/core.py", "start")}};
  Facts refused = refusal({.live = 3_GiB, .request = 6_GiB});
  refused.failure->isTensorRefusal = false;
  refused.failure->stack = held.holders[0].stack;
  for (const Facts& facts : {held, refused}) {
    EXPECT_EQ(verdictOf(facts), Answered(Preallocation, Likely));
    EXPECT_EQ(firstChange(facts).environment.at("XLA_PYTHON_CLIENT_PREALLOCATE"), "false");
  }
}

TEST(Preallocation, APoolThatWasToldToTakeItsShareComesBeforeItsIdleCache) {
  Facts facts = refusal({.live = 100_MiB, .idle = 6_GiB - 100_MiB, .request = 2_GiB});
  facts.failure->isTensorRefusal = false;
  facts.poolOwner = &kPaddle;
  facts.pool.segments = {{.bytes = 6_GiB, .used = 100_MiB}};
  EXPECT_EQ(verdictOf(facts), Answered(Preallocation, Likely));
  EXPECT_EQ(firstChange(facts).environment.at("FLAGS_allocator_strategy"), "auto_growth");
  facts.pool.segments = {{.bytes = 3_GiB, .used = 100_MiB}, {.bytes = 3_GiB}};
  EXPECT_EQ(judge(facts).cause, CacheStarvesLibrary);
  facts.pool.originOfMostIdle = {{.function = "detail::BuddyAllocator::RefillPool(unsigned long)"}};
  EXPECT_EQ(judge(facts).cause, Preallocation);
  facts.processes[0].peakTensors = 3_GiB;  // a pool that grows would be as large
  EXPECT_EQ(judge(facts).cause, CacheStarvesLibrary);
}

TEST(Fragmentation, APoolThatCanGrowNeedsLessIdleThanTheRequest) {
  Facts facts = refusal({.live = 100_MiB, .idle = 4_GiB, .request = 5_GiB});
  facts.poolOwner = &kCupy;
  facts.pool.pins = {{.idleBytes = 4_GiB, .tensorBytes = 100_MiB, .segments = 1}};
  EXPECT_EQ(verdictOf(facts), Answered(Fragmentation, Likely));
  facts.pool.pins.clear();
  EXPECT_EQ(judge(facts).cause, GpuTooSmall);
}

TEST(Leak, ALoopThatHasEndedLeaksOnlyIfItCalledAModel) {
  Facts facts = withLeak(fullGpu(), 6_GiB);
  facts.leak->hasEnded = true;
  facts.leak->loop = Loop::Round;
  EXPECT_EQ(judge(facts).cause, GpuTooSmall);
  facts.leak->loop = Loop::Call;
  EXPECT_EQ(judge(facts).cause, Cause::Leak);
}

TEST(Order, WhatFilledTheGpuComesBeforeTheLastRequest) {
  const Facts beside = refusal({.live = 3700_MiB, .others = 4_GiB, .request = 200_MiB});
  const Facts idle = refusal({.live = 4_GiB, .idle = 3700_MiB, .request = 1_GiB});
  EXPECT_EQ(judge(withLeak(refusal({.live = 7_GiB, .request = 5000_GiB}), 6_GiB)).cause,
            GiantAllocation);
  EXPECT_EQ(judge(withLeak(withSecondRank(fullGpu(), 3_GiB), 4_GiB)).cause, RanksOnOneGpu);
  EXPECT_EQ(judge(withLeak(withKeptGraphs(fullGpu()), 6_GiB)).cause, GraphKeptInEval);
  EXPECT_EQ(judge(withLeak(beside, 3_GiB)).cause, Cause::Leak);
  EXPECT_EQ(judge(withLeak(beside, 300_MiB)).cause, OtherProcesses);
  EXPECT_EQ(judge(withGrownInput(beside, 3_GiB)).cause, OtherProcesses);
  EXPECT_EQ(judge(withGrownInput(refusal({.request = 9_GiB}), 8_GiB)).cause, InputGrew);
  EXPECT_EQ(judge(withGrownInput(idle, 2_GiB)).cause, InputGrew);
  EXPECT_EQ(judge(withLeak(idle, 300_MiB)).cause, Fragmentation);
}

TEST(Order, ALeakComesBeforeTheCapAndTheCapBeforeTheOptimizer) {
  const Facts capped = underCap(refusal({.live = 600_MiB, .request = 200_MiB}), 1_GiB);
  const Verdict leak = judge(withLeak(capped, 500_MiB));
  EXPECT_EQ(leak.cause, Cause::Leak);
  EXPECT_EQ(leak.fixes.back().change.environment.at("CUWHY_CAP"), "1100M");
  EXPECT_EQ(judge(withAdam(capped, 300_MiB, {1, Phase::Optimizer})).cause, CapReached);
}

TEST(Confidence, NothingIsProvenBesideAFindingThatItDoesNotRuleOut) {
  EXPECT_EQ(verdictOf(withLeak(withGrownInput(fullGpu(), 3_GiB), 6_GiB)),
            Answered(Cause::Leak, Proven));
  Facts facts = withLeak(fullGpu(), 6_GiB);
  facts.failure->stack = inPackage("torch/serialization.py", "load");
  EXPECT_EQ(verdictOf(facts), Answered(Cause::Leak, Likely));
  EXPECT_TRUE(hasAlternative(facts, CheckpointLoad));
}

TEST(Alternatives, ATrueSecondCauseIsAFindingWithItsOwnFix) {
  const Verdict verdict =
      judge(refusal({.live = 2_GiB, .idle = 2700_MiB, .others = 3_GiB, .request = 1_GiB}));
  EXPECT_EQ(verdict.cause, OtherProcesses);
  ASSERT_EQ(verdict.alternatives.size(), 1U);
  EXPECT_EQ(verdict.alternatives[0].cause, Fragmentation);
  EXPECT_TRUE(
      verdict.alternatives[0].fixes.at(0).change.environment.contains("PYTORCH_CUDA_ALLOC_CONF"));
}

}  // namespace
}  // namespace cuwhy
