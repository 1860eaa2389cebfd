// What an error's words say. They are parsed once, from a pasted text or a recorded exception.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/search_text.h"
#include "dump/recorded_call.h"
#include "facts/host_report.h"

namespace cuwhy {

using Bytes = std::optional<uint64_t>;

struct Framework;

// An error may be of several kinds.
enum class ErrorKind : uint8_t {
  None,
  NamesGpu,     // it has a word such as "cuda"
  GpuError,     // it is a failure of CUDA, of one of its libraries, or of a framework on the GPU
  PeerGone,     // it says only that another process of the job has gone
  OutOfMemory,  // in any words, also those that often hide a shortage
  OwnLimit,     // the framework's pool may have refused without asking the driver
  BuildWithoutCuda,
  DriverMissing,
  DriverTooOld,
  NoKernelsForGpu,
  ForkAfterInit,
  InDataLoader,
  InvalidDevice,
  CheckpointOnMissingGpu,
  DuplicateGpu,
  NoKernelForType,
  LibraryCannotStart,   // cuDNN found no algorithm, or the like
  ModelDoesNotFit,      // a loader has worked that out, and asked for nothing
  SaysNoMemory,         // in words that no table knows
  AssertionForRefusal,  // it stands in for an out-of-memory message
  RefusedInLibrary,     // which takes memory outside the framework's pool
  ServerShareTaken,
  ServerCacheTooSmall,
  UpFrontBlockRefused,
  CusolverFailed,
  CusparseFailed,
  CudnnNotInitialized,
  CudaSymbolMissing,

  AboutGpu,     // it names the GPU outside a path, or was raised by a package of GPU code
  OnlyWarning,  // the job may have gone on
  HidesCause,   // it says only that a worker has ended
  OtherGpuApi,  // it is of a GPU, but not of CUDA
  SameOnCpu,    // a check that does not depend on the device
  MixedDevices,
  AtStart,             // of the driver
  CudaUnavailable,     // the job asked whether there is a GPU, and was not told why not
  CheckpointNeedsGpu,  // and there is none
  PackageWithoutCuda,
  DriverNotLoaded,
  DriverPartsDiffer,  // its library and its kernel module
  DriverDidNotStart,
  GpuLost,
  GpuBlocked,
  LibraryMissing,
  ToolkitMissing,  // the compiler or its files
  LibraryMismatch,
  BuiltForOtherFramework,  // an extension, for another build of PyTorch
  ToolkitMismatch,
  EngineMismatch,  // a TensorRT engine is for another version or GPU
  LibraryLaunchFailed,
  LibraryRefusedInput,
  CompilerLacksGpu,
  NeedsLaterGpu,
  AttentionNeedsLaterGpu,
  TypeNeedsLaterGpu,
  TypeUnfitForDevice,  // which may be the CPU
  KernelTooLarge,
  HalfFftSize,
  NeedsHalfType,

  HostOutOfMemory,
  SharedMemoryFull,
  CommitLimit,  // Windows's RAM and page file are all promised to programs
  CollectiveTimeout,
  InCollective,
  ChildEnded,  // it says only that a child process has ended, and perhaps how
};

// What a kernel has asked too much of.
enum class KernelResource : uint8_t { Unknown, SharedMemory, TensorMemory, Threads };

// What a failed assertion in a kernel had checked.
enum class KernelCheck : uint8_t {
  Unknown,
  EmbeddingIndex,
  ClassLabel,
  GatherIndex,
  TensorIndex,
  LossInput,
  LossTarget,
  Probabilities,
};

// Compute capabilities, as 86 for 8.6.
struct Capabilities {
  std::optional<int> gpu;
  std::optional<int> least;  // that the build or the kernel supports
  std::optional<int> most;
};

// A process that an error lists as holding memory.
struct ListedProcess {
  int pid = 0;
  uint64_t bytes = 0;
};

// Whatever the words do not give is empty.
struct ErrorReport {
  std::set<ErrorKind> kinds;
  int weight = 0;                        // that of its row, unless the words make it another
  const Framework* framework = nullptr;  // whose wording it has
  std::string leastVersion;              // of that framework, that has this wording

  // The status that the words stand for, and the call if they name one.
  std::optional<int> status;
  format::Api api = format::Api::Driver;
  std::string call;
  std::optional<int> device;
  std::string illegalArgument;   // that cuBLAS names
  std::vector<int> matrixTypes;  // of A, B and C, each a cudaDataType

  Bytes requested;
  std::optional<TensorShape> tensor;
  std::string node;  // of a model's graph, that asked for it
  Bytes total;
  Bytes free;
  Bytes live;       // in the framework's pool
  Bytes reserved;   // that, and what is idle there
  Bytes process;    // that, and all else of this process
  Bytes allowed;    // by the framework's own limit
  Bytes poolLimit;  // all that the pool could have had, by its limit or by what was free
  std::vector<ListedProcess> listed;

  std::string libraryStatus;  // the name of a status of cuDNN, NCCL or the like
  std::string laterStatus;    // of a library that failed after a kernel's fault
  std::string library;        // a file or a product that is missing, or of the wrong version
  std::string symbol;         // that it needs and does not find
  std::string foundVersion;
  std::string wantedVersion;
  Capabilities capabilities;
  KernelResource resource = KernelResource::Unknown;
  std::optional<uint64_t> resourceNeeded;
  std::optional<uint64_t> resourceLimit;
  KernelCheck failedCheck = KernelCheck::Unknown;

  std::string driverVersion;
  std::string kernel;  // that the framework lacks, and for which type
  std::string kernelType;
  std::optional<double> longestSequence;  // that fits a server's cache
  std::optional<double> wantedSequence;

  // From the rest of a log.
  std::vector<const Framework*> tools;
  std::optional<double> batchSize;

  HostReport host;
  RankWait wait;
  LogContext log;

  // Of the GPU, or of a framework's own pool.
  bool lacksMemory() const { return is(ErrorKind::OutOfMemory) || is(ErrorKind::OwnLimit); }
  bool is(ErrorKind kind) const { return kinds.contains(kind); }
};

// One row of a table of messages.
struct MessageForm {
  std::string_view phrase;
  // Of the errors of one incident in a log, the one with the greatest weight is read. At 0 the
  // phrase is too common to mark an error, and counts only inside one.
  int weight = 0;
  ErrorKind kind = ErrorKind::None;
  // Adds the figures; with a kind, only those that belong to it. `text` begins with the phrase, and
  // `around` has what leads up to it too. False if it is not this error after all.
  bool (*read)(const SearchText& text, const SearchText& around, ErrorReport& report) = nullptr;
  int status = 0;             // the driver's, that the phrase stands for
  bool mayBeWarning = false;  // programs also print it and go on
};

struct Messages {
  std::vector<MessageForm> forms;  // the most telling first
  // Words near a general message that show whose it is.
  std::vector<std::pair<std::string_view, const Framework*>> signs;
  std::vector<const Framework*> frameworks;
};

}  // namespace cuwhy
