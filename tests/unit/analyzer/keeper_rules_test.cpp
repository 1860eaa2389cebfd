// The rules that ask who keeps the memory, and the summary of the holders.
#include "causes/training_budget.h"
#include "fact_builders.h"
#include "frameworks/tensor_makers.h"
#include "report/holder_summary.h"

namespace cuwhy {
namespace {

Holder keptTensors(uint64_t bytes, Category category, std::optional<Keeper> keeper = {}) {
  return {.bytes = bytes,
          .count = 1,
          .category = category,
          .isTensor = true,
          .stack = stackAt(5),
          .keeper = std::move(keeper)};
}

// The GPU is 200 MiB short.
Facts besideException(uint64_t held, bool isSearchPartial = false) {
  Facts facts = refusal({.live = 7592_MiB, .request = 500_MiB});
  facts.holders = {
      keptTensors(held, Category::Activation,
                  Keeper{"sys.last_exc", "", Keeper::Kind::UncaughtException, isSearchPartial}),
      keptTensors(7592_MiB - held, Category::Parameter)};
  return facts;
}

TEST(HeldByException, IsProvenWhereTheStepFitsWithoutIt) {
  EXPECT_EQ(verdictOf(besideException(4_GiB)),
            Answered(Cause::HeldByException, Confidence::Proven));
}

TEST(HeldByException, IsOnlyLikelyAfterAPartialSearch) {
  EXPECT_EQ(verdictOf(besideException(4_GiB, true)),
            Answered(Cause::HeldByException, Confidence::Likely));
}

TEST(HeldByException, IsOnlyLikelyWhereTheOptimizerWillNotFitEither) {
  Facts facts = besideException(4_GiB);
  facts.models = {{.parameterBytes = 3_GiB, .trainedBytes = 3_GiB, .optimizer = "Adam"}};
  EXPECT_EQ(verdictOf(facts), Answered(Cause::HeldByException, Confidence::Likely));
}

TEST(HeldByException, ASmallPartIsAnAlternativeIfItIsWhatWasLacking) {
  EXPECT_EQ(verdictOf(besideException(300_MiB)).first, Cause::GpuTooSmall);
  EXPECT_TRUE(hasAlternative(besideException(300_MiB), Cause::HeldByException));
  EXPECT_FALSE(hasAlternative(besideException(180_MiB), Cause::HeldByException));
}

TEST(LeakKeeper, IsTheOldReferenceAndNotTheRunningPass) {
  Facts facts = refusal({.live = 7592_MiB, .request = 500_MiB});
  facts.holders = {keptTensors(7592_MiB, Category::Activation)};
  facts.holders[0].keptBytes = {{{"outputs", "", Keeper::Kind::Graph}, 4_GiB, 90},
                                {{"history"}, 3_GiB, 20},
                                {{"first_batch"}, 100_MiB, 10}};
  facts.leak = {.lines = {{.stack = stackAt(5), .bytes = 3_GiB}}, .bytes = 3_GiB, .times = 30};
  EXPECT_NE(inEnglish(judge(facts).fixes.at(0).text).find("`history`"), std::string::npos);
}

TEST(DdpBuckets, AddToTheGradientsUnlessThoseAreViewsOfThem) {
  Facts facts = refusal({.live = 7592_MiB, .request = 500_MiB});
  facts.holders = {keptTensors(2_GiB, Category::Gradient)};
  facts.holders[0].name = kDdpBuckets;
  facts.models = {{.parameterBytes = 2_GiB, .trainedBytes = 2_GiB, .optimizer = "SGD"}};
  EXPECT_EQ(budgetOf(*findShortage(facts)).gradients, 4_GiB);
  facts.models[0].options = "bucket_view";
  EXPECT_EQ(budgetOf(*findShortage(facts)).gradients, 2_GiB);
}

TEST(Keeper, TheItemsOfOneListMerge) {
  Keeper keeper{"results[10]['opt2']"};
  keeper.merge(Keeper{"results[10]['opt2']"});
  EXPECT_EQ(keeper.path, "results[10]['opt2']");
  keeper.merge(Keeper{"results[1]['opt2']"});
  EXPECT_EQ(keeper.path, "results[*]['opt2']");
}

TEST(KvCache, IsKnownByWholeWordsOfItsName) {
  EXPECT_TRUE(namesKvCache("layers.3.attention.kv_cache.k_cache"));
  EXPECT_TRUE(namesKvCache("past_key_values[0]"));
  EXPECT_FALSE(namesKvCache("mask_cache"));
}

TEST(HolderSummary, GivesAllParametersOneLineAndLosesNoBytes) {
  std::vector<Holder> holders(30, keptTensors(100_MiB, Category::Parameter));
  for (int64_t width = 1; width <= 20; ++width) {
    holders.push_back(keptTensors(50_MiB, Category::Activation));
    holders.back().shape = {{width}, "float32"};
  }
  holders.push_back(keptTensors(1_MiB, Category::Other));
  const HolderSummary summary = summariseHolders(holders, 4);
  ASSERT_EQ(summary.lines.size(), 4U);
  EXPECT_EQ(summary.lines[0].bytes, 3000_MiB);
  ASSERT_EQ(summary.remainder.size(), 1U);
  EXPECT_EQ(summary.remainder[0].bytes, 17 * 50_MiB);
  EXPECT_EQ(summary.rest.bytes, 1_MiB);
}

TEST(HolderSummary, ALongKeeperLosesALibrarysPrivateAttributes) {
  EXPECT_EQ(
      shortPath("run.batches._distributed_dataset._input_dataset._input_dataset._datasets[1]"),
      "run.batches");
  EXPECT_EQ(shortPath("meter._history"), "meter._history");
}

TEST(HolderSummary, ALongNameLosesItsWrappers) {
  EXPECT_EQ(shortName("base_model.model.model.layers.*.mlp.up_proj"), "layers.*.mlp.up_proj");
  EXPECT_EQ(shortName("transformer.h.*.mlp.act"), "transformer.h.*.mlp.act");
}

}  // namespace
}  // namespace cuwhy
