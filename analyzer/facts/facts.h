// What is known about a run, with no judgement in it. Causes and reports see nothing else.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"
#include "dump/dump.h"
#include "dump/frame.h"
#include "dump/recorded_call.h"
#include "facts/error_report.h"
#include "facts/gemm_facts.h"
#include "facts/keeper.h"
#include "facts/loop_facts.h"
#include "facts/training.h"

namespace cuwhy {

template <class T>
void addOnce(std::vector<T>& list, const T& value) {
  if (std::ranges::find(list, value) == list.end()) list.push_back(value);
}

struct Ending {
  enum class State : uint8_t { Succeeded, Failed, Running, Unrecorded };

  State state = State::Unrecorded;
  std::optional<int> exitCode;
  std::optional<int> signal;
  std::optional<int> stopRequest;
  bool wasLauncherKilled = false;
  bool hostRanOutOfMemory = false;
  bool wasStoppedByFit = false;
  uint64_t time = 0;  // of a failure, if a launcher saw it
};

// The Python exception that ended a process.
struct Exception {
  std::string type;
  std::string message;
  std::string causes;
  Stack stack;
  std::optional<format::Origin> backwardOrigin;  // if it came out of an autograd node
  uint64_t time = 0;
  ErrorReport report;

  // Its type and the first line of its message.
  std::string headline() const;
};

struct ProcessFacts {
  std::string host;
  int pid = 0;
  std::optional<int> rank;
  std::string program;
  std::optional<int> exitCode;
  std::optional<int> signal;
  bool isRunning = false;
  bool diedOfSignal = false;  // which one is known only for the launcher's own child
  std::vector<std::string> callsInFlight;
  Bytes peak;
  Bytes peakTensors;
  std::optional<Exception> exception;
  std::map<std::string, std::string> environment;
  std::optional<int> localRank;
  int launcherPid = 0;
  uint64_t endTime = 0;  // 0 if it is not known
  bool isRecorded = false;
  int parentPid = 0;
  int peakDevice = 0;
  uint64_t startTime = 0;
  std::vector<Gpu> gpus;  // that it can see
  std::vector<Library> libraries;
  std::vector<Module> cudaModules;  // NVIDIA's libraries and PyTorch's
  bool hasFailedCall = false;       // after which it did no more work
  std::string stem;                 // of its files; empty if it has none
  Stack lastWork;                   // on the GPU, for a rank of a job that failed
  uint64_t lastWorkTime = 0;
  std::string workerName;  // of one that lives on after its work has failed, such as an actor
};

// What counted against the cap when it refused.
struct CapRefusal {
  uint64_t requestedBytes = 0;
  uint64_t jobBytes = 0;
  uint64_t groupBytes = 0;  // of other jobs
};

// The first request that a warning cap let through.
struct CapCrossing {
  size_t process = 0;
  int device = 0;
  uint64_t time = 0;
  uint64_t requestedBytes = 0;
  uint64_t heldBytes = 0;  // before it
  Cap cap;
  Stack stack;
};

struct FailedCall {
  std::string name;
  std::string status;
  bool operator==(const FailedCall&) const = default;
};

// A failed call after which its process did no more work on the GPU. It is known from its record,
// or else from an error's words.
struct Failure {
  CallResult call;
  std::optional<RecordedCall> record;
  std::optional<RecordedCall> inner;  // the last call that failed inside it
  size_t process = 0;
  Bytes requested;  // by the tensor if there is one, else of the driver
  std::optional<TensorShape> tensor;
  bool isTensorRefusal = false;
  bool buildsModel = false;  // it was for parameters, or for an optimizer's first state
  Stack stack;
  std::vector<Frame> declarations;        // of the fields that it was for, which are built later
  std::vector<std::string> lastKernels;   // demangled, newest first
  std::vector<FailedCall> otherFailures;  // before or after it, with no work between
  std::optional<CapRefusal> capRefusal;
  bool hasLittleAfter = false;  // a few small allocations followed it
  // Of a tensor's refusal: what the framework calls it, and what else its pool said.
  std::string label;
  std::map<std::string, uint64_t> poolFigures;

  Bytes poolFigure(const std::string& name) const;
  // Whether this call, or the one inside it, was refused for lack of memory.
  bool isRefusal() const;
  // The one that was, if it is on record.
  const RecordedCall* refusal() const;
};

// Failures of one call site that the job got past.
struct Survived {
  std::string call;
  std::string status;
  uint64_t count = 0;
  int pid = 0;
  Bytes requested;
  Stack stack;
  bool isOutOfMemory = false;
  bool wasLastOfItsProcess = false;
};

// One GPU, at the failure or else at the job's peak.
struct Memory {
  int device = 0;
  Bytes total;
  Bytes otherProcesses;
  Bytes cap;
  Bytes siblingProcesses;
  Bytes context;
  Bytes direct;
  Bytes tensors;
  Bytes cached;
  Bytes free;
  Bytes unexplained;

  Bytes otherProcessesAtStart;
  size_t unmeasuredContexts = 0;  // of the job; they are among the unexplained
  size_t processCount = 1;        // of the job, on this GPU
  uint64_t rounding = 0;          // what the driver has added to the job's blocks
  size_t process = 0;             // whose view this is, and when
  uint64_t time = 0;
  bool isAtError = false;  // and not at the peak

  uint64_t jobBytes() const {
    return siblingProcesses.value_or(0) + direct.value_or(0) + tensors.value_or(0) +
           cached.value_or(0);
  }
};

// A process outside the job, on the GPU of the memory table.
struct Neighbour {
  int pid = 0;
  std::string name;
  std::string user;
  Bytes bytes;
  bool isGraphics = false;
  Bytes bytesAtStart;
  Bytes mostBytes;
};

// One of the job's own processes there.
struct JobProcess {
  size_t process = 0;
  int device = 0;      // its own number for that GPU
  uint64_t bytes = 0;  // with its context
  bool usesAnotherGpu = false;
  bool hasContext = true;  // false for one that was refused it
  Stack stack;             // of its first use
};

struct RankGroup {
  enum class Outcome : uint8_t { FailedFirst, FailedLater, Casualty, Failed, Running, Succeeded };
  std::vector<int> ranks;
  std::vector<std::string> hosts;
  Outcome outcome = Outcome::Succeeded;
  uint64_t leastPeak = 0;
  uint64_t mostPeak = 0;
};

struct Imbalance {
  std::vector<int> ranks;
  uint64_t peak = 0;
  uint64_t usualPeak = 0;  // the median of the others
};

struct Holder {
  uint64_t bytes = 0;
  uint64_t count = 0;
  Category category = Category::Other;
  std::string name;
  std::string owner;  // an optimizer
  std::optional<TensorShape> shape;
  bool isTensor = false;
  Stack stack;
  uint64_t firstTime = 0;
  std::optional<Keeper> keeper;      // of most of its bytes
  std::vector<KeptBytes> keptBytes;  // by each of its keepers

  bool isHeldByException() const { return keeper && keeper->isException(); }
};

// A tree of modules with parameters on a GPU.
struct Model {
  std::string name;
  uint64_t address = 0;
  bool isInEvalMode = false;
  uint64_t parameterBytes = 0;
  uint64_t trainedBytes = 0;  // of those, what an optimizer updates
  std::string optimizer;
  std::string options;  // momentum, amsgrad, centered, fused, single, bucket_view
  const Framework* framework = nullptr;
  std::string className;
};

// One module of a model. Its figures leave out its children's.
struct ModelPart {
  uint64_t model = 0;  // that one's address
  std::string path;
  std::string className;
  std::vector<TensorShape> parameters;
  uint64_t activations = 0;   // live
  uint64_t weightCopies = 0;  // that autocast keeps for the backward pass; no activations
  bool hasFailed = false;
};

// Tensors from one line that each keep a mostly idle segment from being given back.
struct Pin {
  uint64_t idleBytes = 0;
  uint64_t tensorBytes = 0;
  uint64_t segments = 0;
  uint64_t smallestSegment = UINT64_MAX;
  std::optional<TensorShape> shape;
  Stack stack;
};

struct Segment {
  uint64_t bytes = 0;
  uint64_t used = 0;
  std::vector<std::pair<uint64_t, uint64_t>>
      runs;  // of tensors, as offsets; the least gaps are left out
};

struct PoolLayout {
  uint64_t largestGap = 0;
  std::vector<Pin> pins;          // the few with the most idle
  std::vector<Segment> segments;  // the most idle first
  Stack originOfMostIdle;
  // What is left after the refused tensor when the job is replayed with expandable segments. Empty
  // unless that gets past it.
  Bytes spareIfExpandable;
};

struct Layer {
  std::string name;
  uint64_t bytes = 0;
};

// Where the training loop was, at the moment of the memory table.
struct Position {
  std::optional<uint64_t> step;
  Phase phase = Phase::Load;
  bool isPastCounting = false;  // the run is too long and irregular for the step to be known
};

// Where in the model the job failed. Whatever is unknown is empty.
struct CodePlace {
  std::string module;
  std::string moduleClass;
  std::string node;
};

struct Peak {
  int device = 0;
  uint64_t bytes = 0;
  Bytes total;
  Stack stack;  // of the allocation that reached it
};

// The job's greatest use of a GPU as a cap counts it: with contexts and the driver's rounding.
struct Footprint {
  int device = 0;
  uint64_t bytes = 0;
  Bytes total;
};

// What the record lacks of the process whose failure or memory is explained.
struct Losses {
  bool isDamaged = false;
  bool lacksEnd = false;           // its last events
  bool lacksBlocks = false;        // so its figures may be wrong
  bool lacksLines = false;         // of some holders
  bool lacksMiddle = false;        // with no trend of some lines
  bool lacksMoment = false;        // the events around the failure
  uint64_t bytesGainedUnseen = 0;  // by lines that allocated again and again in that middle
};

// A stretch of the run that the job has labelled, at the highest of the times that it ran.
struct Region {
  std::string name;
  uint64_t count = 0;
  uint64_t bytes = 0;  // of its process's allocations on one GPU
  Bytes tensorBytes;
  size_t process = 0;
  int device = 0;
  uint64_t time = 0;
};

// Which kinds of facts are known.
struct Coverage {
  bool run = true;      // how the job was started, and how it ended
  bool driver = false;  // its calls and allocations
  bool cublas = false;
  bool nvml = false;
  bool python = false;
  bool tensors = false;
};

// A read from the GPU that a simulated job seemed to wait on when `fit` stopped it.
struct StalledRead {
  Stack stack;
  uint64_t count = 0;
};

struct Facts {
  std::string folder;
  std::vector<std::string> command;
  std::string directory;     // where the job started
  std::string simulatedGpu;  // empty on a real one
  Ending ending;
  std::vector<ProcessFacts> processes;

  std::optional<Failure> failure;
  std::vector<Survived> survived;
  std::optional<Peak> peak;
  std::optional<Footprint> footprint;
  std::optional<Memory> memory;
  std::vector<Holder> holders;            // largest first
  std::vector<Layer> activationsByLayer;  // largest first
  std::optional<Position> position;
  CodePlace place;
  std::vector<Model> models;
  std::vector<ModelPart> modelParts;      // at a failure, in the order of their definition
  uint64_t trainableBytes = 0;            // of the parameters that need gradients
  const Framework* poolOwner = nullptr;   // of the memory table's tensors, if they are recorded
  std::string frameworkVersion;           // of that
  std::optional<double> forwardProgress;  // the share of the models' layers that hold activations
  PoolLayout pool;
  uint64_t pinnedHostBytes = 0;
  std::optional<Leak> leak;
  Bytes leakLimit;  // what that process's live bytes can reach on its GPU
  std::optional<KvCache> kvCache;
  std::optional<ReadSize> readSize;
  std::optional<GrownInput> grownInput;
  std::optional<ForwardCalls> forwardCalls;
  std::optional<GemmFacts> gemm;
  std::vector<GemmFacts> earlierGemms;  // newest first
  Stack lastDeviceRead;   // in the process that raised, if it allocated next to nothing afterwards
  size_t gpusOnHost = 0;  // by NVML, whatever the job can see
  Stack firstCudaCall;    // of the first process
  std::optional<size_t> raised;  // the process whose exception is the job's
  std::optional<size_t> firstToFail;
  std::vector<RankGroup> ranks;
  std::vector<Region> regions;
  std::optional<Imbalance> imbalance;

  // On the GPU of the memory table.
  std::vector<Neighbour> neighbours;  // largest first
  bool isShareInferred = false;       // NVML did not show the job's own share
  std::vector<JobProcess> jobProcesses;
  size_t idleGpus = 0;  // that the job can see on that host, and does not use
  std::optional<Cap> cap;
  std::optional<CapCrossing> crossing;
  uint64_t startTime = 0;
  Bytes measuredContext;  // any of the job's

  std::vector<Gpu> gpus;
  std::vector<Library> libraries;
  Coverage coverage;
  bool hasSilentRuntime = false;  // one is linked into the program, and never reached a driver
  std::vector<Note> unseen;       // programs that ran without the shim
  std::vector<std::string> missingCalls;  // that the simulator lacked
  Texts gaps;                             // one sentence for each way the record is incomplete
  Texts urgentGaps;                       // those of them that even a successful run prints
  Losses losses;
  std::optional<StalledRead> stalledRead;
  bool isSizing = false;  // under `cuwhy fit`, which chooses the number of GPUs

  Text laterOutput;  // a sentence, if something unrelated follows the error in a log

  const Exception* exception() const { return raised ? &*processes[*raised].exception : nullptr; }

  // Of that exception; empty without one.
  const ErrorReport& error() const;
  // Largest first.
  std::vector<std::pair<Category, uint64_t>> tensorBytesByCategory() const;

  // For a context that the driver refused, whose size it does not say.
  uint64_t typicalContextBytes() const;
  bool isSimulated() const { return !simulatedGpu.empty(); }
};

// The cap on the GPU of the memory table, unless it only warns.
Bytes enforcedCap(const Facts& facts);

// What the allocations of the memory table's process could reach beside everything else.
struct Room {
  uint64_t bytes = 0;
  bool isUnderCap = false;  // the cap is the tighter bound
};
std::optional<Room> roomOf(const Facts& facts);

// The status that the words of an error stand for, as the failure of a process.
std::optional<Failure> failureInWords(const Exception& exception, size_t process);

// The first two numbers in it; zeros if there are none.
std::pair<int, int> parseVersion(const std::string& version);

}  // namespace cuwhy
