// Pasted out-of-memory errors: their figures, what they leave open, and advice that fits.
#include "errors/pasted.h"
#include "fact_builders.h"
#include "frameworks/activity.h"

namespace cuwhy {
namespace {

const std::string kFullGpuMessage =
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 64.00 MiB. GPU 0 has a total "
    "capacity of 9.77 GiB of which 30.00 MiB is free. Including non-PyTorch memory, this process "
    "has 9.74 GiB memory in use. Of the allocated memory 9.40 GiB is allocated by PyTorch, and "
    "20.00 MiB is reserved by PyTorch but unallocated.";

Facts factsOfLog(const std::string& log) { return factsInText(log, allMessages()); }

std::string frameLine(const std::string& file, const std::string& function) {
  return "  File \"" + file + "\", line 5, in " + function + "\n    pass\n";
}

// The files are of packages, the outermost first.
Facts refusedUnder(const std::vector<std::pair<std::string, std::string>>& frames,
                   const std::string& message = kFullGpuMessage) {
  std::string log = "Traceback (most recent call last):\n";
  for (const auto& [file, function] : frames)
    log += frameLine(file.starts_with('/') ? file : "/env/site-packages/" + file, function);
  return factsOfLog(log + message);
}

// Settings' names are the same in every language.
bool advises(const Facts& facts, std::string_view setting) {
  return std::ranges::any_of(judge(facts).fixes, [&](const Fix& fix) {
    return inEnglish(fix.text).find(setting) != std::string::npos;
  });
}

TEST(UpFrontBlock, MayBeRefusedByItsFrameworkAlone) {
  const std::string start = "MemoryError: (ResourceExhausted) Not enough available GPU memory.";
  const Facts facts =
      factsOfLog(start +
                 "\n  [Hint: Expected available_to_alloc >= alloc_bytes, but "
                 "received available_to_alloc:956301312 < alloc_bytes:2147483648.]");
  EXPECT_EQ(verdictOf(facts), Answered(Cause::Preallocation, Confidence::Likely));
  EXPECT_EQ(facts.error().requested, 2_GiB);
  EXPECT_NE(judge(factsOfLog(start)).cause, Cause::Preallocation);
}

TEST(MemoryMessage, GivesTheSizeOfTheRequest) {
  const std::map<std::string, uint64_t> sizes{
      {"std::bad_alloc: out_of_memory: CUDA error (failed to allocate 3145728 bytes) at: pool.hpp",
       3_MiB},
      {"RMM failure at:pool.hpp:9: Maximum pool size exceeded (failed to allocate 1.500000 GiB)",
       1536_MiB},
      {"[TRT] [W] Requested amount of GPU memory (5242880 bytes) could not be allocated.", 5_MiB},
      {"NCCL WARN Failed to CUDA calloc async 608 bytes", 608},
      {"NCCL WARN Failed to CUDA calloc 2097152 bytes", 2_MiB},
      {"cudaMalloc failed: out of memory\nfailed to allocate CUDA0 buffer of size 7340032", 7_MiB},
      {"failed to allocate 1.00G (1073741824 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY", 1_GiB},
      {"cudaErrorMemoryAllocation: out of memory\n- Free memory: 4096\n- Requested memory: 9437184",
       9_MiB},
      {"Available memory of 0 is smaller than requested bytes of 4194304", 4_MiB},
      {"BufferAssignment OOM Debugging.\n total allocation: 11.00GiB", 11_GiB}};
  for (const auto& [log, bytes] : sizes) EXPECT_EQ(factsOfLog(log).error().requested, bytes) << log;
}

TEST(MemoryMessage, MayBeInWordsThatNoTableKnows) {
  for (const char* log :
       {"W0101 10:00:00.000000 7 allocator.cc:12] Cannot malloc 300 MB GPU memory.",
        "loader: unable to allocate backend buffer", "RuntimeError: Not enough memory for 4 tiles",
        "E pool.cc:9] Fail to alloc a block", "buffer allocation has failed",
        "ResourceExhaustedError", "error: OOM on device 0", "RuntimeError: 显存不足"}) {
    EXPECT_EQ(verdictOf(factsOfLog(log)), Answered(Cause::GpuTooSmall, Confidence::Possible))
        << log;
  }
  EXPECT_TRUE(hasAlternative(factsOfLog("Ran out of memory"), Cause::HostOutOfMemory));
  EXPECT_EQ(factsOfLog("Fail to alloc memory of 2097152 size").error().host.requested, 2_MiB);
  EXPECT_FALSE(hasAlternative(factsOfLog("Not enough VRAM"), Cause::HostOutOfMemory));
  for (const char* log : {"Loading BLOOM", "Lower the batch if you run out of memory",
                          "OOM at batch 64\nKeyError: 'labels'"})
    EXPECT_EQ(judge(factsOfLog(log)).cause, Cause::NotCuda) << log;
}

TEST(OtherGpuApi, IsUnknownAndGetsNoAdviceForCuda) {
  for (const char* log : {"RuntimeError: MPS backend out of memory (MPS allocated: 3.00 GB)",
                          "clCreateBuffer: CL_MEM_OBJECT_ALLOCATION_FAILURE"}) {
    EXPECT_EQ(verdictOf(factsOfLog(log)), Answered(Cause::Unknown, Confidence::Possible)) << log;
    EXPECT_FALSE(advises(factsOfLog(log), "cuwhy run")) << log;
  }
}

TEST(NvidiasSpelling, ShowsAGpuError) {
  for (const char* log : {"[saver.cpp] CUresult error result=7", "cuGraphLaunch failed with 7",
                          "RuntimeError: nothing was built for sm_75"})
    EXPECT_EQ(judge(factsOfLog(log)).cause, Cause::Unknown) << log;
}

TEST(UnknownGpuError, MayNameTheGpuOnALaterLineOfItsMessage) {
  const std::string start = "RuntimeError: this operation has no deterministic form in this mode";
  EXPECT_EQ(judge(factsOfLog(start + ", because\nit uses cuBLAS: set a variable")).cause,
            Cause::Unknown);
  EXPECT_EQ(judge(factsOfLog("ValueError: no such split\ncuDNN version: 9")).cause, Cause::NotCuda);
  EXPECT_EQ(judge(factsOfLog("This model requires two GPUs")).cause, Cause::Unknown);
}

TEST(NewerPtx, IsTheDriversFaultOnlyInItsOwnCompiler) {
  const std::string words = ", line 5; fatal : Unsupported .version 8.4; current version is '8.2'";
  EXPECT_EQ(judge(factsOfLog("ptxas application ptx input" + words)).cause, Cause::DriverTooOld);
  EXPECT_EQ(judge(factsOfLog("ptxas /tmp/a.ptx" + words)).cause, Cause::LibraryMismatch);
}

TEST(MemoryMessage, OfFragmentationLeavesTheGpusSizeOpen) {
  const Facts facts = factsOfLog(
      "CUDA out of memory. Tried to allocate 1.00 GiB (GPU 0; 16.00 GiB total capacity; 9.00 GiB "
      "already allocated; 0.50 GiB free; 15.00 GiB reserved in total by PyTorch)");
  EXPECT_EQ(verdictOf(facts), Answered(Cause::Fragmentation, Confidence::Likely));
  EXPECT_TRUE(hasAlternative(facts, Cause::GpuTooSmall));
}

TEST(NoGpuError, NeedsAFrameAPlainTypeOrKnownWords) {
  const std::string vague = "RuntimeError: the plan is stale";
  EXPECT_EQ(verdictOf(factsOfLog(vague)), Answered(Cause::Unknown, Confidence::Possible));
  EXPECT_TRUE(hasAlternative(factsOfLog(vague), Cause::NotCuda));
  EXPECT_EQ(judge(refusedUnder({{"/home/user/plan.py", "load"}}, vague)).cause, Cause::NotCuda);
  for (const char* log : {"ValueError: the plan is stale", "RuntimeError: size mismatch, got 3"})
    EXPECT_EQ(judge(factsOfLog(log)).cause, Cause::NotCuda) << log;
  EXPECT_EQ(judge(factsOfLog("pycuda._driver.LoggedError: no plan")).cause, Cause::Unknown);
}

TEST(NativeFrames, StandForAnErrorThatWasLeftOut) {
  const auto causeUnder = [](const std::string& function) {
    return judge(factsOfLog("frame #1: " + function + "() + 0x1d (0x7f00 in /env/libc10.so)"))
        .cause;
  };
  EXPECT_EQ(causeUnder("c10d::ProcessGroupNCCL::WorkNCCL::checkTimeout"), Cause::CollectiveTimeout);
  EXPECT_EQ(causeUnder("c10::cuda::check"), Cause::Unknown);
  EXPECT_EQ(causeUnder("c10::Error::Error"), Cause::NotCuda);
}

TEST(LabelAssertion, IsNoKernelsOnTheCpu) {
  const std::string words = "Assertion `cur_target >= 0 && cur_target < n_classes' failed. at src/";
  EXPECT_EQ(judge(factsOfLog(words + "THNN/generic/Loss.c:9")).cause, Cause::NotCuda);
  EXPECT_EQ(judge(factsOfLog(words + "THCUNN/Loss.cu:9")).cause, Cause::EarlierDeviceFault);
}

TEST(TensorOnGpu, MakesNoGpuErrorOfAnother) {
  for (const char* log :
       {"AssertionError: the loss is tensor(nan, device='cuda:0')",
        "RuntimeError: changed by an inplace operation: [torch.cuda.FloatTensor [8]]"})
    EXPECT_EQ(judge(factsOfLog(log)).cause, Cause::NotCuda) << log;
}

TEST(GpuWarning, IsQuotedWhereNothingElseFailed) {
  const std::string warning = "UserWarning: Can't initialize NVML\n";
  EXPECT_EQ(verdictOf(factsOfLog(warning)), Answered(Cause::Unknown, Confidence::Possible));
  EXPECT_EQ(judge(factsOfLog(warning + "KeyError: 'labels'")).cause, Cause::NotCuda);
}

TEST(MemoryMessage, WithMuchFreeDoesNotBlameTheGpusSize) {
  EXPECT_EQ(verdictOf(factsOfLog("CUDA out of memory. Tried to allocate 30.00 MiB (GPU 0; 8.00 GiB "
                                 "total capacity; 1.00 GiB already allocated; 5.50 GiB free; 1.10 "
                                 "GiB reserved in total by PyTorch)")),
            Answered(Cause::WindowsCommitLimit, Confidence::Possible));
}

TEST(MemoryMessage, GivesTensorFlowsStatistics) {
  const ErrorReport error = factsOfLog(
                                "Limit: 209715200\nInUse: 104857600\nMaxInUse: 104857601\nOOM when "
                                "allocating tensor with shape[8,8]")
                                .error();
  EXPECT_EQ(error.poolLimit, 200_MiB);
  EXPECT_EQ(error.live, 100_MiB);
}

TEST(MemoryMessage, RoundingIsNoOtherProcess) {
  EXPECT_EQ(factsOfLog(kFullGpuMessage).memory->otherProcesses, 0U);
}

TEST(MemoryMessage, WordsThatStandInForOneAreAShortage) {
  for (const char* log :
       {"NVML_SUCCESS == r INTERNAL ASSERT FAILED at \"c10/cuda/CUDACachingAllocator.cpp\":1",
        "ValueError: Some modules are dispatched on the CPU or the disk.",
        "RuntimeError: CUDA failed with error out of memory"})
    EXPECT_EQ(verdictOf(factsOfLog(log)), Answered(Cause::GpuTooSmall, Confidence::Possible))
        << log;
}

TEST(Activity, IsThatOfTheInnermostFrameThatTells) {
  const auto activity = [](const std::vector<std::pair<std::string, std::string>>& frames) {
    return activityOf(refusedUnder(frames));
  };
  EXPECT_EQ(activity({{"/a/run.py", "train"}, {"/a/run.py", "validate"}}), Activity::Evaluating);
  EXPECT_EQ(activity({{"/a/run.py", "predict"}, {"torch/nn/modules/module.py", "_apply"}}),
            Activity::Loading);
  EXPECT_EQ(activity({{"/a/run.py", "evaluate"}, {"transformers/generation/utils.py", "_sample"}}),
            Activity::Generating);
  EXPECT_EQ(activity({{"torch/optim/adam.py", "step"}, {"/a/net.py", "training_step"}}),
            Activity::Training);
  EXPECT_EQ(activity({{"/a/infer.py", "<module>"}}), Activity::Inferring);
  for (const char* function : {"train_and_evaluate", "retrieval", "latest", "<module>"})
    EXPECT_EQ(activity({{"/a/train.py", function}}), Activity::Unknown) << function;
  EXPECT_EQ(activity({{"/a/run.py", "load_model"}, {"/a/net.py", "forward"}}), Activity::Unknown);
}

TEST(UnseenMemory, OffersOnlyWhatFitsTheMoment) {
  const Facts loading =
      refusedUnder({{"transformers/modeling_utils.py", "_load_state_dict_into_meta_model"}});
  EXPECT_EQ(verdictOf(loading), Answered(Cause::GpuTooSmall, Confidence::Likely));
  EXPECT_TRUE(judge(loading).alternatives.empty());
  const Facts generating = refusedUnder({{"torch/utils/_contextlib.py", "decorate_context"},
                                         {"transformers/generation/utils.py", "generate"}});
  EXPECT_TRUE(hasAlternative(generating, Cause::KvCache));
  EXPECT_FALSE(hasAlternative(generating, Cause::OptimizerState));
  EXPECT_FALSE(hasAlternative(generating, Cause::GraphKeptInEval));
  EXPECT_TRUE(hasAlternative(refusedUnder({{"/a/run.py", "evaluate"}}), Cause::GraphKeptInEval));
  EXPECT_FALSE(hasAlternative(refusedUnder({{"/a/run.py", "train"}}), Cause::GraphKeptInEval));
  EXPECT_TRUE(hasAlternative(factsOfLog(kFullGpuMessage), Cause::GraphKeptInEval));
  EXPECT_TRUE(hasAlternative(refusedUnder({{"/tmp/ipykernel_7/1.py", "<module>"}}),
                             Cause::HeldByException));
  EXPECT_TRUE(hasAlternative(factsOfLog("Failed to CUDA calloc 2097152 bytes"),
                             Cause::CacheStarvesLibrary));
  EXPECT_TRUE(hasAlternative(refusedUnder({{"vllm/worker/model_runner.py", "capture_model"}}),
                             Cause::Preallocation));
}

TEST(UnseenMemory, JoiningPredictionsIsALeak) {
  const Facts facts = refusedUnder({{"transformers/trainer_pt_utils.py", "nested_concat"}});
  EXPECT_EQ(verdictOf(facts), Answered(Cause::Leak, Confidence::Likely));
  EXPECT_TRUE(advises(facts, "eval_accumulation_steps"));
}

TEST(UnseenMemory, AGiantRequestMayBeAGrownInput) {
  const Facts facts = factsOfLog("CUDA out of memory. Tried to allocate 400.00 GiB");
  EXPECT_EQ(verdictOf(facts), Answered(Cause::GiantAllocation, Confidence::Likely));
  EXPECT_TRUE(hasAlternative(facts, Cause::InputGrew));
}

TEST(UnseenMemory, ProcessesOfTheSameSizeMayBeRanks) {
  const Facts facts = factsOfLog(
      "CUDA out of memory. Tried to allocate 64.00 MiB. GPU 0 has a total capacity of 16.00 GiB of "
      "which 9.00 MiB is free. Process 1 has 5.30 GiB memory in use. Process 2 has 5.30 GiB memory "
      "in use. Process 3 has 5.30 GiB memory in use. Of the allocated memory 5.00 GiB is allocated "
      "by PyTorch, and 1.00 MiB is reserved by PyTorch but unallocated.");
  EXPECT_EQ(verdictOf(facts), Answered(Cause::OtherProcesses, Confidence::Possible));
  EXPECT_TRUE(hasAlternative(facts, Cause::RanksOnOneGpu));
}

TEST(Advice, IsInTheToolsOwnTerms) {
  const std::string ggml = "cudaMalloc failed: out of memory\nggml_gallocr_reserve_n: failed";
  EXPECT_TRUE(advises(factsOfLog(ggml), "-ngl"));
  const Facts ollama = factsOfLog("llama runner process has terminated: " + ggml);
  EXPECT_TRUE(advises(ollama, "num_gpu"));
  EXPECT_FALSE(advises(ollama, "-ngl"));
  EXPECT_FALSE(advises(refusedUnder({{"transformers/models/llama/modeling_llama.py", "forward"}},
                                    "CUDA error: out of memory"),
                       "-ngl"));
  EXPECT_TRUE(advises(refusedUnder({{"transformers/trainer.py", "training_step"}}),
                      "per_device_train_batch_size"));
  EXPECT_TRUE(advises(refusedUnder({{"diffusers/models/autoencoders/autoencoder_kl.py", "decode"}}),
                      "enable_tiling"));
  EXPECT_TRUE(advises(refusedUnder({{"deepspeed/runtime/zero/stage_1_and_2.py", "__init__"}}),
                      "offload_optimizer"));
  EXPECT_TRUE(
      advises(factsOfLog("Not enough memory. Please try to increase --mem-fraction-static."),
              "--mem-fraction-static"));
  const Verdict cudnn =
      judge(factsOfLog("Could not create cudnn handle: CUDNN_STATUS_ALLOC_FAILED"));
  EXPECT_EQ(cudnn.fixes.at(0).change.environment.at("TF_FORCE_GPU_ALLOW_GROWTH"), "true");
}

TEST(Advice, LeavesABatchOfOneAlone) {
  const std::string trainer =
      frameLine("/env/site-packages/transformers/trainer.py", "training_step") + kFullGpuMessage;
  for (const char* words : {"--batch-size 1 ", "batch_size: 1\n", "My batch size is 1.\n",
                            "per_device_train_batch_size=1\n"}) {
    const Facts facts = factsOfLog(words + ("\n" + trainer));
    EXPECT_EQ(facts.error().batchSize, 1) << words;
    EXPECT_FALSE(advises(facts, "per_device_train_batch_size")) << words;
    EXPECT_TRUE(advises(facts, "gradient_checkpointing")) << words;
  }
  EXPECT_EQ(factsOfLog("batch_size=16 eval_batch_size=1\n" + trainer).error().batchSize,
            std::nullopt);
}

TEST(Advice, GivesTheLengthThatAServersCacheHolds) {
  const Facts facts = factsOfLog(
      "To serve at least one request with the model's max seq len (131072), (16.00 GiB KV cache is "
      "needed, which is larger than the available KV cache memory (1.00 GiB).");
  EXPECT_EQ(judge(facts).fixes.at(0).change.values.at("size"), 8192);
  EXPECT_FALSE(advises(facts, "--gpu-memory-utilization"));
}

TEST(Advice, NeverClosesTheDesktop) {
  Facts facts = refusal({.live = 3700_MiB, .others = 4_GiB, .request = 200_MiB});
  facts.neighbours = {{.name = "Xorg", .bytes = 3_GiB}, {.name = "blender", .bytes = 1_GiB}};
  EXPECT_TRUE(advises(facts, "blender"));
  EXPECT_FALSE(advises(facts, "Xorg"));
}

}  // namespace
}  // namespace cuwhy
