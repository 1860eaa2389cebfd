#include "facts/exceptions.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace cuwhy {
namespace {

bool isOutOfMemory(const Exception& exception) {
  // With too little memory for any algorithm, cuDNN's error replaces the allocator's.
  return exception.mentions(
      {"OutOfMemory", "out of memory", "valid cuDNN algorithm", "unable to find an engine"});
}

bool namesGpu(const Exception& exception) {
  return exception.mentions({"cuda", "gpu", "cublas", "cudnn", "cufft", "cusolver", "cusparse",
                             "nccl", "nvidia", "device"});
}

// Python's own errors, which no binding raises for a CUDA status.
bool isPlainMistake(const Exception& exception) {
  constexpr std::array kTypes{"AttributeError", "FileNotFoundError", "ImportError",
                              "IndexError",     "KeyError",          "ModuleNotFoundError",
                              "NameError",      "TypeError",         "ZeroDivisionError"};
  return std::ranges::count(kTypes, exception.type) != 0 && exception.causes.empty() &&
         !namesGpu(exception);
}

bool isUnderPyTorch(const Definitions& definitions, const format::Origin& origin) {
  const auto stack = definitions.nativeStacks.find(origin.nativeStack);
  return stack != definitions.nativeStacks.end() &&
         std::ranges::any_of(stack->second, [](const CodeAddress& address) {
           return address.module && (address.module->soname.starts_with("libtorch") ||
                                     address.module->soname.starts_with("libc10"));
         });
}

}  // namespace

bool blamesGpu(const Exception& exception) {
  return exception.mentions({"CUDA error", "CUDA out of memory", "CUDA_ERROR", "cudaError",
                             "_STATUS_", "cuDNN error", "cuFFT error", "NCCL error",
                             "_cuda\" not implemented", "CUDA in forked", "find an engine",
                             "cuDNN algorithm"});
}

bool blamesPeer(const Exception& exception) {
  constexpr std::array kOfChildren{"ProcessRaisedException", "ProcessExitedException",
                                   "ChildFailedError", "SignalException"};
  return std::ranges::count(kOfChildren, exception.type) != 0 ||
         (!isOutOfMemory(exception) &&
          exception.mentions(
              {"closed by peer", "reset by peer", "ncclRemoteError", "remote process exited",
               "Broken pipe", "collective operation timeout", "Timed out waiting",
               "communicator was aborted", "DistNetworkError", "Connection was likely closed"}));
}

std::optional<Exception> describeException(const Definitions& definitions,
                                           const std::optional<format::Origin>& lastBackwardError,
                                           Symbols& symbols) {
  if (!definitions.exception) return std::nullopt;
  const RecordedException& recorded = *definitions.exception;
  Exception exception{recorded.type, recorded.message, recorded.causes};
  exception.time = recorded.time;
  const bool cameFromBackward = std::ranges::any_of(recorded.frames, [](const PythonFrame& frame) {
    return frame.file.ends_with("/torch/autograd/__init__.py");
  });
  if (cameFromBackward && lastBackwardError) {
    exception.backwardOrigin = lastBackwardError;
    exception.stack = symbols.stackOf(definitions, *lastBackwardError);
  }
  // A hook's or a custom function's own frames are the innermost, and lie below the engine's.
  const auto engine = std::ranges::find_if(recorded.frames, [](const PythonFrame& frame) {
    return frame.file.ends_with("/torch/autograd/graph.py") ||
           frame.file.ends_with("/torch/autograd/__init__.py");
  });
  Stack inner;
  for (auto frame = recorded.frames.begin(); frame != recorded.frames.end(); ++frame) {
    (frame < engine ? inner : exception.stack).push_back(symbols.frameOf(*frame));
  }
  exception.stack.insert(exception.stack.begin(), inner.begin(), inner.end());
  return exception;
}

void settleFailures(const Exception& exception, const Definitions& definitions,
                    FailureTracker& failures) {
  const FailureSite* decisive = failures.decisive();
  if (decisive == nullptr) {
    if (isOutOfMemory(exception)) failures.reopenLastTensorRefusal();
    return;
  }
  // We know what PyTorch raises for a failure. Other bindings may raise almost anything.
  const bool wasCaught = decisive->last.api == format::Api::Framework ? !isOutOfMemory(exception)
                         : isUnderPyTorch(definitions, decisive->last.origin)
                             ? !namesGpu(exception) && !isOutOfMemory(exception)
                             : isPlainMistake(exception);
  if (wasCaught || blamesPeer(exception)) failures.surviveAll();
}

}  // namespace cuwhy
