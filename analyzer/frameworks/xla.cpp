// XLA, the compiler. The frameworks that are built on it pass its messages on.
#include "errors/device_messages.h"
#include "errors/library_messages.h"
#include "errors/messages.h"
#include "frameworks/frameworks.h"

namespace cuwhy {

namespace {

// "Shared memory size limit exceeded: requested 131072, available: 101376"
bool readXlaResource(const SearchText& text, const SearchText& /*around*/, ErrorReport& report) {
  report.resource = KernelResource::SharedMemory;
  report.resourceNeeded = countAfter(text, "requested");
  report.resourceLimit = countAfter(text, "available:");
  return true;
}

bool readXlaVersions(const SearchText& text, const SearchText& around, ErrorReport& report) {
  setVersions({"cuDNN", "Loaded runtime CuDNN library", "source was compiled with"}, text, around,
              report);
  return true;
}

const Framework* frameworkAbove(const SearchText& around) {
  return *std::ranges::max_element(frameworks(), {}, [&](const Framework* framework) {
    return framework->claimOnXla != nullptr ? framework->claimOnXla(around) : 0;
  });
}

bool readXla(const SearchText& text, const SearchText& around, ErrorReport& report) {
  if (around.hasAny({"Allocator (mklcpu)", "Allocator (cpu)", "memory space hbm", "not a failure"}))
    return false;
  setRefused(report, frameworkAbove(around),
             firstOf({text.after("allocate").leadingSize(), text.after("allocating").leadingSize(),
                      text.after("request for").leadingSize()}));
  report.kinds.insert(ErrorKind::OwnLimit);
  return true;
}

bool readXlaWithSize(const SearchText& text, const SearchText& around, ErrorReport& report) {
  return around.has("RESOURCE_EXHAUSTED") && readXla(text, around, report) && report.requested;
}

// After a refusal, XLA lists what the compiled function needs.
bool readBufferStatistics(const SearchText& text, const SearchText& around, ErrorReport& report) {
  setRefused(report, frameworkAbove(around), text.after("total allocation:").leadingSize());
  report.kinds.insert(ErrorKind::OwnLimit);
  return true;
}

}  // namespace

const Framework kXla{
    .name = "XLA",
    .messages = {{"Out of memory while trying to allocate", 7, ErrorKind::None, readXla},
                 {"Failed to allocate request for", 7, ErrorKind::None, readXla},
                 {"Out of memory allocating", 7, ErrorKind::None, readXlaWithSize},
                 {"BufferAssignment OOM Debugging", 4, ErrorKind::None, readBufferStatistics},
                 {"ran out of memory trying to allocate", 4, ErrorKind::None, readXla},
                 unavailable("No visible GPU devices"),
                 errorOrWarning("Shared memory size limit exceeded", 7, ErrorKind::KernelTooLarge,
                                readXlaResource),
                 lacksToolkit("libdevice not found at"),
                 lacksToolkit("find a suitable version of ptxas"),
                 {"Loaded runtime CuDNN library", 7, ErrorKind::LibraryMismatch, readXlaVersions},
                 // The reason is in an earlier line, if at all.
                 missing("DNN library is not found", nullptr, 2),
                 missing("DNN library initialization failed", nullptr, 2),
                 {"DNN library initialization failed", 0, ErrorKind::LibraryMismatch},
                 {"DNN library initialization failed", 0, ErrorKind::LibraryCannotStart},
                 {"Fail to find the dnn implementation", 2, ErrorKind::LibraryCannotStart},
                 {"No algorithm worked", 2, ErrorKind::LibraryCannotStart},
                 {"GEMM launch failed", 2, ErrorKind::LibraryCannotStart},
                 {"GEMV launch failed", 2, ErrorKind::LibraryCannotStart},
                 {"StreamExecutor without BLAS support", 2, ErrorKind::LibraryCannotStart},
                 {"No BLAS support for stream", 2, ErrorKind::LibraryCannotStart}},
    .gpuWords = {.terms = {"streamexecutor", "launch failed", "stream->", "stream did not block",
                           "failed to call then", "runtimeerror: internal:"},
                 .harmless = {"unable to register cu", "numa node"}}};

}  // namespace cuwhy
