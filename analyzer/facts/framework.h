// All that cuwhy knows of one framework. Each has a file in frameworks/.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "base/text_lines.h"
#include "dump/frame.h"
#include "facts/error_report.h"
#include "facts/fix.h"
#include "facts/training.h"

namespace cuwhy {

struct Facts;
struct Model;

// What a piece of a framework's code is doing, judged by its stack.
struct CodeRole {
  bool isInOptimizer = false;
  bool startsBackward = false;
  bool isDifferentiated = false;  // what it makes is kept for a backward pass in the same call
  bool makesParameters = false;
  bool loadsCheckpoint = false;
  bool isInCustomFunction = false;      // whose forward runs without gradients, even in training
  const PythonFrame* module = nullptr;  // the innermost call of one
};

// What a job was doing when it failed, as far as its frames tell.
enum class Activity : uint8_t {
  Unknown,
  Loading,     // a model's weights
  Training,    // a forward or a backward pass
  Optimizing,  // the optimizer's state, or its step
  Evaluating,  // batches of a data set
  Gathering,   // joining up an evaluation's predictions
  Inferring,
  Generating,     // token by token
  DecodingImage,  // in a diffusion model's VAE
  WarmingUp,      // a server makes its cache and its graphs
};

// A frame whose file's path has `file`, and whose function's name begins with `function`.
struct FrameSign {
  std::string_view file;
  std::string_view function;
  Activity activity = Activity::Unknown;
};

// What a rule may ask of a stack.
enum class Code : uint8_t {
  LoadsCheckpoint,
  PinsMemory,
  Recomputes,  // activations, in the backward pass
  Shards,      // a model over several GPUs
  Optimizes,
  TurnsOffGradients,
  GathersPredictions,  // a trainer's loop over the evaluation data
  DropsLogits,         // before the backward pass
  WidensLogits,        // to float32
  MayChunkLoss,
  DrawsRandomNumbers,
  WaitsForChild,  // another process
};

// A frame whose file's path has `file`, and whose function's name has `function`.
struct CodeSign {
  Code code;
  std::string_view file;
  std::string_view function;
};

// A block from the driver is of this kind if a native function's name on its stack has `function`.
struct BlockSign {
  std::string_view function;
  Category category = Category::Other;
  const char* name = "";
};

// Library code that makes tensors of one role, whatever phase of training it runs in: FSDP gathers
// parameters during a forward pass, and DDP makes its gradients' buckets before any.
struct TensorMaker {
  std::string_view file;      // the end of its path
  std::string_view function;  // the start of its name
  Category category = Category::Other;
  const char* name = "";     // for tensors that the interpreter has no name for
  bool isInnermost = false;  // only what the function allocates itself counts
  // It fills a pool of its own, with the modules that it calls. What is idle there is no cache.
  bool hasOwnPool = false;
};

// What a framework's own name for a tensor says.
struct Label {
  std::string name;
  std::optional<Category> category;
  bool isBatch = false;  // a tensor of that name is passed to a graph, for training or otherwise
};

// What a rule wants done. A framework says it in its own terms.
enum class Remedy : uint8_t {
  UseLess,               // during `activity`, when it is not known what fills the GPU
  SetBatchSize,          // to `count`, with `pieces` of them for one batch of now
  RecomputeActivations,  // or whatever else may not be on yet
  Checkpoint,
  MixPrecision,
  HalveWeights,
  ChunkLoss,
  SliceVae,
  FuseOptimizer,       // which leaves `bytes` in all
  ResizeUpFrontBlock,  // to `bytes`
  RaiseOwnLimit,       // to `fraction` of the GPU
  LowerOwnLimit,       // to `fraction`
  ShrinkBlock,         // of `category`, to `fraction` of its size
  Defragment,
  EmptyCache,        // before `place`
  TurnOffGradients,  // at `place`
  LoadOnHost,        // at `place`, if that is known
  LoadOnHostInRanks,
  ChooseGpuByRank,  // before `place`, in `process`, which used `device`
  StartWithSpawn,
  PinLess,
  KeepNumbers,                   // from `place`
  MovePredictions,               // from `place`
  ShortenSequence,               // to `count`
  TurnOffGradientsInEvaluation,  // and not in training, which runs the same line
  EmptyContainer,                // the variable `place`, which keeps tensors
  Freeze,                        // a model; this is only the words for how
  Shard,                         // likewise
  QuantiseOptimizer,             // likewise
  DropOptimizerState,            // likewise
  LimitEvaluation,               // to `count` in `dimension`
  CompileKernels,                // for the capability `count`
  CompileForOneGpu,
  RebuildEngine,
  AvoidFlashAttention,
  FuseAttention,
  FindBatchByTrying,
  MapCheckpoint,  // into RAM, in place of reading it
  UseFloat16,     // for bfloat16
  ListKernels,    // the GPUs that it was built for
  CheckDevice,    // that the tensors are on a GPU
  TryDefragmenting,
  MakeOnce,        // empty unless the leak is of something that it does not free by itself
  DropModels,      // that a loop has finished with
  KeepDataOnHost,  // empty unless a whole array from the host is what was refused, or fills the GPU
};

struct RemedyDetails {
  Text place;
  uint64_t bytes = 0;
  double fraction = 0;
  int64_t count = 0;
  int64_t pieces = 0;
  size_t dimension = 0;
  Activity activity = Activity::Unknown;
  Category category = Category::Other;
  bool isAtBatchOne = false;
  size_t process = 0;
  int device = 0;
};

// For errors that no table of messages knows: what shows that one is about the GPU.
struct GpuWords {
  using List = std::vector<std::string_view>;
  List names;          // of its GPU code, in lower case; they do not count in a folder's name
  List terms;          // likewise, but they count anywhere
  List files;          // parts of the paths of its Python files that raise only such errors
  List harmless;       // in lower case: a healthy job prints these, some as errors
  List workerEndings;  // these say only that a worker has ended
  List nearRefusal;    // a plain "out of memory" near one of these is the GPU's
};

struct Framework {
  const char* name = "";
  std::vector<std::string> packages;  // Python packages and native libraries
  std::vector<MessageForm> messages;
  // May change what any row has read. False if the words around it show that it is no error.
  bool (*reviewMessage)(const SearchText& around, ErrorReport& report) = nullptr;
  // For one that is built on XLA: how surely a refusal of XLA's is its own. The highest wins.
  int (*claimOnXla)(const SearchText& around) = nullptr;
  std::vector<std::string_view> warnings;      // words of lines that it goes on after
  std::vector<std::string_view> startUpNoise;  // likewise, but printed also where its GPU works
  std::vector<std::string_view> signs;  // words near a general message that show it to be its own
  std::vector<std::string_view> logSigns;  // words anywhere in a log that show that the job uses it
  GpuWords gpuWords;
  // Adds the figures that it prints apart from its error.
  void (*readLog)(const SearchText& log, ErrorReport& report) = nullptr;
  std::vector<std::string_view> exceptions;  // its classes for an error of a CUDA library
  std::vector<FrameSign> frames;
  std::vector<CodeSign> code;
  std::vector<BlockSign> blocks;
  // Whether its out-of-memory message means that the driver refused, and not only its own pool.
  bool refusesOnlyForDriver = false;
  bool onlyInfers = false;  // it has no optimizer and no autograd
  // It builds a graph in every forward pass, unless a frame shows Code::TurnsOffGradients.
  bool hasGradientsOn = false;
  bool checksGemms = false;  // their shapes and types, before it calls cuBLAS
  bool keepsKvCache = false;
  bool isServer = false;  // it gives a share of the GPU to its weights and its KV cache

  // Those of its packages' files that a report passes over, on the way to a model's own line.
  std::vector<std::string_view> plumbing;
  std::vector<TensorMaker> makers;
  Label (*readLabel)(const std::string& label) = nullptr;
  // How many copies of the trained parameters that model's optimizer keeps; empty if unknown.
  std::optional<uint64_t> (*stateCopiesOf)(const Model& model) = nullptr;
  // Whether that optimizer's step takes as much again as the trained parameters, for a moment.
  bool (*stepTakesScratch)(const Model& model, const Facts& facts) = nullptr;

  // How the pool that its tensors lie in takes memory from the driver.
  enum class Pool : uint8_t {
    Segments,  // as PyTorch does, which can be replayed
    Arena,     // one block, up to a limit of its own
    Growing,   // block by block, by rules of its own
    Exact,     // no more than it needs
  };
  Pool pool = Pool::Growing;
  // The start of the file name of the library that calls the driver for that pool.
  std::string_view poolLibrary;
  // The shim does not see that pool ask, so each of the library's own calls is taken to be for it.
  bool isPoolKnownByLibrary = false;
  std::string_view cudaLibrary;  // the soname of its own kernels, which may have NCCL linked in
  bool hasAdapter = false;       // the shim should see its tensors
  bool hasModules = false;
  bool hasNoModels = false;  // its arrays are for plain computation, and never weights
  // Called for each frame, the innermost first.
  void (*addRole)(const PythonFrame& frame, CodeRole& role) = nullptr;

  // For one that takes a block of its own choosing up front.
  enum class UpFront : uint8_t {
    Never,
    ShareByDefault,  // a share of the GPU
    FixedSize,       // in the calls that `isUpFrontCall` accepts
    ShareIfAsked,    // a share, in those calls, which only some of its settings make
    Cache,           // many tensors, in those calls
  };
  UpFront upFront = UpFront::Never;
  bool (*isUpFrontCall)(const Stack& stack) = nullptr;
  std::vector<double> defaultShares;  // of the GPU, or of what is free

  bool hasCode(Code kind, std::string_view file, std::string_view function) const {
    return std::ranges::any_of(code, [&](const CodeSign& sign) {
      return sign.code == kind && contains(file, sign.file) && contains(function, sign.function);
    });
  }

  // Empty if it has no way to do that.
  std::optional<Fix> (*fixFor)(Remedy remedy, const RemedyDetails& details,
                               const Facts& facts) = nullptr;
};

}  // namespace cuwhy
