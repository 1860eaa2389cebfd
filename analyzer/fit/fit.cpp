#include "fit/fit.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>

#include "base/input_error.h"
#include "base/language.h"
#include "base/progress.h"
#include "common/folders.h"
#include "common/settings.h"
#include "common/visibility.h"
#include "frameworks/frameworks.h"
#include "job/job.h"
#include "job/old_runs.h"
#include "job/supervisor.h"
#include "replay/gather.h"

namespace cuwhy {
namespace {

constexpr size_t kKeptOutput = 4096;
constexpr uint64_t kLongestAccumulation = 256;

volatile std::sig_atomic_t isInterrupted = 0;
volatile std::sig_atomic_t wasContinued = 0;

JobSpec specOf(const FitOptions& options, const std::vector<std::string>& command,
               const FitRun& run) {
  static int count = 0;
  std::string runId = fmt::format("fit-{}-{}", timeStamp(wallClock()), getpid());
  if (++count > 1) runId += fmt::format("-{}", count);
  JobSpec spec{{.out = options.out,
                .runId = runId,
                .maxLog = "2G",
                .isQuiet = true,
                .isSimulated = true,
                .allowsWrites = options.allowsWrites,
                .allowsNetwork = options.allowsNetwork,
                .simulation = {.gpu = fmt::format("{}x{}", options.card, options.gpus),
                               .bytes = run.gpuBytes}},
               command,
               {{kAlwaysNameVariable, "1"}}};
  for (const char* name : {"MLFLOW_TRACKING_URI", kCapVariable, kCapGroupVariable, kCapModeVariable,
                           kRunIdVariable, "CUDA_VISIBLE_DEVICES"})
    spec.environment[name] = std::nullopt;
  // A share of such a GPU would take more RAM to keep track of than a host has.
  for (const Framework* framework : frameworks()) {
    if (framework->pool != Framework::Pool::Arena || run.gpuBytes != kUnfillable) continue;
    const auto fix = fixFor(framework, Remedy::ResizeUpFrontBlock, Facts{});
    spec.environment.insert(fix->change.environment.begin(), fix->change.environment.end());
  }
  spec.environment.insert(run.environment.begin(), run.environment.end());
  return spec;
}

// Its last whole lines.
std::string endOf(const Descriptor& file) {
  if (!file) return "";
  const uint64_t start =
      minusOrZero(static_cast<uint64_t>(lseek(file.get(), 0, SEEK_END)), kKeptOutput);
  const std::string text = readAt(file, start, kKeptOutput);
  return start == 0 ? text : text.substr(text.find('\n') + 1);
}

class Watch {
 public:
  Watch(const FitOptions& options, const FitRun& run, Job& job)
      : options_(options), run_(run), job_(job), replay_(openDump(job.folder())) {}

  FitResult follow() {
    replay_.subscribeEach([&](const ProcessState& process) -> ReplayObserver& {
      return observers_.emplace_back(process);
    });
    replay_.follow([&] { return waitForMore(); });
    if (end_ == FitEnd::Finished && job_.wait() != 0)
      end_ = isInterrupted != 0 ? FitEnd::Interrupted : FitEnd::Failed;
    if (isProgressShown()) showStatus("");
    const Dump& dump = replay_.dump();
    Symbols symbols(dump);
    Facts facts = gatherFacts(dump, symbols);
    Estimate estimate = estimateOf(end_, dump, observers_, symbols, facts, options_.sizedFor);
    return {std::move(facts), std::move(estimate)};
  }

 private:
  // False once the job's last events have been played.
  bool waitForMore() {
    if (hasEnded_) return false;
    if (std::exchange(wasContinued, 0) != 0) continueTime_ = wallClock();
    showProgress();
    if (const auto reason = findReasonToStop(); reason && !waitsForPhase(*reason)) {
      end_ = *reason;
      noteStop();
      job_.stop();
    } else {
      usleep(200'000);
    }
    hasEnded_ = job_.tryWait().has_value();
    return true;
  }

  bool waitsForPhase(FitEnd reason) {
    if (reason != FitEnd::Settled || !run_.awaitsPhase || !run_.awaitsPhase(job_.folder()))
      return false;
    if (waitStart_ == 0) waitStart_ = wallClock();
    return static_cast<double>(minusOrZero(wallClock(), waitStart_)) <
           options_.timeoutSeconds * 1e9;
  }

  void showProgress() const {
    if (!isProgressShown()) return;
    uint64_t step = 0;
    uint64_t peak = 0;
    for (const Observer& observer : observers_) {
      step = std::max(step, observer.step());
      for (const auto& [device, usage] : observer.peaks) peak = std::max(peak, usage.deviceBytes);
    }
    const Text label = run_.label.empty() ? verbatim("cuwhy fit") : run_.label;
    showStatus(render(peak == 0 ? tr("{run}: waiting for the first allocation", label)
                      : step == 0
                          ? tr("{run}: peak {peak}", label, Size{peak})
                          : tr("{run}: step {step}, peak {peak}", label, step, Size{peak})));
  }

  // Empty while this process has more to show.
  std::optional<FitEnd> judgeProcess(const Observer& observer) const {
    const uint64_t step = observer.step();
    if (!options_.isFull && step != 0 &&
        (!observer.awaitsOptimizer() || step > kLongestAccumulation)) {
      if (step > observer.peakStep + options_.steps) return FitEnd::Settled;
      if (step > 20 * options_.steps) return FitEnd::StillGrowing;
    }
    const uint64_t now = wallClock();
    const auto isLongAgo = [&](uint64_t time, double share = 1) {
      return static_cast<double>(minusOrZero(now, time)) > options_.timeoutSeconds * 1e9 * share;
    };
    // The time for which it was stopped along with us does not count.
    if (!isLongAgo(std::max(observer.stepTime, continueTime_))) return std::nullopt;

    // It has gone a long time without a training step.
    const bool isBusy = !isLongAgo(std::max(observer.workTime, observer.readTime), 0.25);
    const bool isRunningModel = !isLongAgo(observer.modelTime, 0.25);
    if (observer.lastRead != 0 &&
        (isBusy ? !isLongAgo(observer.readTime, 0.25) && observer.reads.at(observer.lastRead) >= 50
                : observer.readTime >= observer.workTime && isLongAgo(observer.readTime))) {
      const bool branches =
          branchesOnRead(Symbols(replay_.dump())
                             .stackOf(observer.definitions, {.pythonStack = observer.lastRead}));
      if (branches || (!isRunningModel && !options_.isFull && isLongAgo(observer.peakTime)))
        return FitEnd::Hung;
    }
    if (options_.isFull || !isBusy) return std::nullopt;
    if (isLongAgo(observer.peakTime)) return FitEnd::Settled;
    return isLongAgo(observer.stepTime, 10) ? std::optional(FitEnd::StillGrowing) : std::nullopt;
  }

  std::optional<FitEnd> findReasonToStop() const {
    if (isInterrupted != 0) return FitEnd::Interrupted;
    std::optional<FitEnd> reason;
    bool isAnyUnsettled = false;
    for (const Observer& observer : observers_) {
      if (!observer.process.reader.isRunning() || observer.peakTime == 0) continue;
      const auto own = judgeProcess(observer);
      if (own == FitEnd::Hung) return own;
      // A parent that only holds a few tensors never settles.
      isAnyUnsettled = isAnyUnsettled || (!own && observer.modelTime != 0);
      reason = std::max(reason, own);
    }
    return isAnyUnsettled ? std::nullopt : reason;
  }

  // So that the report does not take the SIGKILL for a failure.
  void noteStop() const {
    for (const std::string& path : listFolder(job_.folder())) {
      if (path.ends_with(format::kNotesSuffix)) appendNote(path.c_str(), kStoppedByFitNote, "");
    }
  }

  const FitOptions& options_;
  const FitRun& run_;
  Job& job_;
  Replay replay_;
  std::deque<Observer> observers_;
  uint64_t continueTime_ = 0;
  uint64_t waitStart_ = 0;
  FitEnd end_ = FitEnd::Finished;
  bool hasEnded_ = false;
};

}  // namespace

FitResult fitJob(const FitOptions& options, const std::vector<std::string>& command,
                 const FitRun& run) {
  const Descriptor kept(run.label.empty() ? -1 : memfd_create("output", MFD_CLOEXEC));
  // Several processes write to it.
  if (kept) fcntl(kept.get(), F_SETFL, O_APPEND);
  // Standard output is for the answer.
  const int output = kept ? kept.get() : STDERR_FILENO;
  Job job(specOf(options, command, run), output, output);
  // These are the job's, and whoever has the other end must see it close them.
  inheritedDescriptors().clear();
  dup2(Descriptor("/dev/null", O_RDONLY).get(), STDIN_FILENO);
  std::signal(SIGCONT, [](int /*signal*/) { wasContinued = 1; });
  std::signal(SIGINT, [](int /*signal*/) { isInterrupted = 1; });

  try {
    FitResult result = Watch(options, run, job).follow();
    if (!run.label.empty() && result.estimate.end == FitEnd::Interrupted) {
      discard(result);
      throw InputError(tr("interrupted before an answer was found"));
    }
    if (result.estimate.measured.contexts == 0 && !result.estimate.verdict) {
      throw InputError(tr(
          "the job allocated no GPU memory, so there is nothing to size; check that it is a CUDA "
          "build, and that it asks for the GPU"));
    }
    result.output = endOf(kept);
    return result;
  } catch (const InputError&) {
    if (isInterrupted == 0) std::fputs(endOf(kept).c_str(), stderr);
    throw;
  }
}

void discard(const FitResult& result) { removeRun({result.facts.folder}); }

}  // namespace cuwhy
