// What is known about a run, with no judgement in it. Causes and reports see nothing else.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "read/dump.h"
#include "read/frame.h"
#include "read/recorded_call.h"

namespace cuwhy {

using Bytes = std::optional<uint64_t>;

struct Ending {
  enum class State : uint8_t { Succeeded, Failed, Running, Unrecorded };

  State state = State::Unrecorded;
  std::optional<int> exitCode;
  std::optional<int> signal;
  std::optional<int> stopRequest;
  bool wasLauncherKilled = false;
  bool hostRanOutOfMemory = false;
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
  std::map<std::string, std::string> environment;
};

// A failed call after which its process did no more work on the GPU.
struct Failure {
  RecordedCall call;
  std::optional<RecordedCall> inner;  // the last call that failed inside it
  size_t process = 0;
  Bytes requested;
  Stack stack;
  std::vector<std::string> lastKernels;    // demangled, newest first
  std::vector<std::string> otherFailures;  // before or after it, with no work between

  // The call that the driver refused for lack of memory, if one was.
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
  Bytes siblingProcesses;
  Bytes context;
  Bytes direct;
  Bytes tensors;
  Bytes cached;
  Bytes free;
  Bytes unexplained;

  size_t processCount = 1;        // of the job, on this GPU
  uint64_t possibleRounding = 0;  // what the driver may have added to the job's blocks

  uint64_t jobBytes() const {
    return siblingProcesses.value_or(0) + direct.value_or(0) + tensors.value_or(0) +
           cached.value_or(0);
  }
};

struct Holder {
  uint64_t bytes = 0;
  uint64_t count = 0;
  std::string category = "other";
  std::string name;
  Stack stack;
};

struct Peak {
  int device = 0;
  uint64_t bytes = 0;
  Bytes total;
};

struct Coverage {
  bool driver = false;
  bool cublas = false;
  bool nvml = false;
  bool python = false;
  bool tensors = false;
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
  std::optional<Memory> memory;
  std::vector<Holder> holders;  // largest first

  std::vector<Gpu> gpus;
  std::vector<Library> libraries;
  // A runtime of a newer major than the driver, where the job got no GPU memory.
  std::optional<std::pair<Library, Library>> runtimeAndOlderDriver;
  Coverage coverage;
  std::vector<Note> unseen;               // programs that ran without the shim
  std::vector<std::string> missingCalls;  // that the simulator lacked
  std::vector<std::string> gaps;          // one sentence for each way the record is incomplete

  bool isSimulated() const { return !simulatedGpu.empty(); }
};

}  // namespace cuwhy
