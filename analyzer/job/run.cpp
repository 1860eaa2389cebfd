#include "job/run.h"

#include <sys/wait.h>

#include <cstring>

#include "base/diagnostics.h"
#include "base/input_error.h"
#include "common/folders.h"
#include "common/format/files.h"
#include "common/process_status.h"
#include "common/run_ids.h"
#include "common/secrets.h"
#include "common/settings.h"
#include "common/shared_memory.h"
#include "common/spool.h"
#include "common/visibility.h"
#include "dump/dump.h"
#include "job/job_environment.h"
#include "job/network_guard.h"
#include "job/ray_workers.h"
#include "job/run_identity.h"
#include "job/scratch_folder.h"
#include "job/watcher.h"
#include "job/write_guard.h"
#include "simulator/variables.h"

namespace cuwhy {
namespace {

// If a standard stream is closed, one of our pipes would take its number. These stand-ins close on
// exec, so the job finds the stream closed too.
void holdClosedStreams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR | O_CLOEXEC);
  }
}

// Of the job's streams, only standard error is kept, for the report.
void closeStreams() {
  const Descriptor nothing("/dev/null", O_RDWR);
  dup2(nothing.get(), STDIN_FILENO);
  dup2(nothing.get(), STDOUT_FILENO);
}

RunFiles claimFiles(const RunOptions& options, std::span<char*> command) {
  const std::string wanted = options.out.empty() ? kDefaultOut : options.out;
  std::string whyElsewhere;
  const std::string out = placeForRuns(wanted, whyElsewhere);
  if (const int cause = errno; out != wanted) {
    complain(tr("cannot write to {path} ({why}), so this run is recorded in {folder}", wanted,
                describeErrno(cause), out));
  }
  const std::string folder = findRunFolder(out, options.runId, command);
  return {folder, claimName(folder, kLauncherPrefix, format::kNotesSuffix)};
}

// A job that never started must not become the latest run.
void releaseFiles(const RunFiles& files) {
  unlink(files.launcherPath().c_str());
  unlink(files.notesPath().c_str());
  unlink(files.samplesPath().c_str());
  unlink(RunMember(files.folder, readProcessStatus(getpid())).path().c_str());
  const auto left = listFolder(files.folder);
  if (left.size() == 1 && baseName(left.front()) == ".gitignore") unlink(left.front().c_str());
  rmdir(files.folder.c_str());
}

class Launch {
 public:
  Launch(const JobSpec& spec, const Caller& caller)
      : options_(spec.options), caller_(caller), words_(spec.command), variables_(shimVariables()) {
    if (!options_.maxLog.empty()) parseOption("--max-log", [&] { parseMaxLog(options_.maxLog); });
    checkCapOptions(options_.cap, words_.front().c_str());
    if (options_.isSimulated && options_.reachesRayWorkers &&
        !(options_.allowsNetwork && options_.allowsWrites))
      throw InputError(
          tr("Ray's workers are outside the simulator's guards, so --ray needs --allow-writes and "
             "--allow-network"));
    if (options_.isSimulated) {
      Simulation simulation = planSimulation(options_.simulation);
      record_.simulatedGpu = simulation.description;
      record_.simulatedDriver = simulation.driver;
      variables_.merge(simulation.variables);
      variables_.merge(simulatorVariables());
    } else if (!environmentValue(sim::kLibrariesVariable).empty()) {
      record_.simulatedGpu = "as in the outer cuwhy run";
    }
  }

  int run() {
    removeAbandonedScratchFolders();
    try {
      files_ = claimFiles(options_, command_);
    } catch (const std::system_error& error) {
      // A cap and a simulated GPU need files too, and the job must not run without them.
      if (!meansNoRoom(error.code().value()) || options_.isSimulated || options_.cap.isSet()) throw;
      complain(tr("{cannot_write}, nor to local storage, so the job runs unrecorded",
                  describeError(error)));
      return runUnrecorded();
    }
    int exitCode = kOwnFailure;
    try {
      prepare();
      exitCode = startJob();
    } catch (const std::exception& error) {
      complain(describeError(error));
    }
    if (exitCode != 0) {
      supervisor_.stopWitness();
      leaveGpus();
      cleanUp();
      releaseFiles(files_);
      return exitCode;
    }

    const JobEnd end = superviseJob();
    supervisor_.endLike(end.waitStatus);
  }

 private:
  int runUnrecorded() {
    // Our own writes may have passed a limit on file size, which is no signal for the job.
    std::signal(SIGXFSZ, std::signal(SIGXFSZ, SIG_IGN));
    variables_.clear();
    if (const int exitCode = startJob(); exitCode != 0) return exitCode;
    if (caller_.onStart) caller_.onStart(record_.jobPid, "");
    inherited_.clear();
    closeStreams();
    supervisor_.endLike(supervisor_.waitFor(record_.jobPid, {}, {}).waitStatus);
  }

  void prepare() {
    record_.host = hostName();
    record_.pid = getpid();
    record_.startTicks = readProcessStatus(getpid()).startTicks;
    record_.startTime = wallClock();
    record_.command = maskSecrets(words_);
    record_.directory = realPath(".");
    for (const char* name : kRankVariables) {
      if (record_.rank.empty()) record_.rank = environmentValue(name);
    }
    if (!writeLauncherRecord(files_.launcherPath(), record_)) {
      throwErrno(tr("cannot write to {path}", files_.folder));
    }

    variables_[kRunFolderVariable] = files_.folder;
    variables_[kNotesVariable] = files_.notesPath();
    variables_[kLauncherVariable] = std::to_string(getpid());
    if (!options_.maxLog.empty()) variables_[kMaxLogVariable] = options_.maxLog;
    variables_[kLauncherHostVariable] = record_.host;
    chooseSpool();
    if (options_.isSimulated) prepareSimulation();
    if (options_.cap.isSet()) {
      cap_ = planCap(options_.cap, files_.folder, variables_);
      variables_.merge(cap_.variables);
    }
    watcher_ = startWatcher(files_.samplesPath(), variables_);
    if (options_.reachesRayWorkers) passToRayWorkers(variables_);
    if (options_.isSimulated && !options_.allowsNetwork) network_.emplace(variables_);
  }

  // The job may see other temporary folders than its helper does.
  void chooseSpool() {
    try {
      const std::string spool = spoolFolder();
      variables_[kSpoolVariable] = spool.substr(0, spool.rfind('/'));
    } catch (const std::system_error& error) {
      trace(error.what());
    }
  }

  void prepareSimulation() {
    // The launchers of one run or one cap group share the simulated GPUs of their host.
    const std::string sharers = options_.cap.group.empty() ? files_.folder : options_.cap.group;
    // No such file exists: it names their shared memory, and NCCL's sockets lie beside it.
    variables_[sim::kStateVariable] =
        sharedFolder() + "/gpus-" +
        std::to_string(digestOf(record_.host + sharers + record_.simulatedGpu));
    variables_[sim::kNotesVariable] = files_.notesPath();
    if (options_.allowsWrites) return;

    plan_ = {createScratchFolder(), {files_.folder, spoolFolder()}};
    if (sharedFolder() != spoolFolder()) plan_.writable.push_back(sharedFolder());
    guard_ = chooseGuard(plan_);
    if (guard_ == Guard::None) {
      throw InputError(
          tr("a simulated job writes nonsense, and this kernel offers neither overlay mounts nor "
             "Landlock to keep that off your files; add --allow-writes to run it anyway"));
    }
    if (guard_ == Guard::Denial && !options_.isQuiet) {
      complain(
          tr("this kernel offers no scratch layer, so the simulated job may write only under "
             "$TMPDIR"));
    }
  }

  // Returns 0 once the job's program is running.
  int startJob() {
    supervisor_.startWitness(words_, caller_.process);
    auto [fromJob, toLauncher] = makePipe();
    record_.jobPid = fork();
    if (record_.jobPid < 0) throwErrno(tr("cannot start a process"));
    if (record_.jobPid == 0) {
      const auto exitCode = static_cast<char>(becomeJob());
      _exit(write(toLauncher.get(), &exitCode, 1) == 1 ? exitCode : kOwnFailure);
    }
    supervisor_.showJobToWitness(record_.jobPid);
    toLauncher = Descriptor();
    char exitCode = 0;
    if (read(fromJob.get(), &exitCode, 1) == 1) waitpid(record_.jobPid, nullptr, 0);
    return exitCode;
  }

  // Returns only if it fails.
  int becomeJob() {
    char** command = pointers_.data();
    try {
      for (const auto& [name, value] : variables_) setenv(name.c_str(), value.c_str(), 1);
      const bool couldWriteHere = access(".", W_OK) == 0;
      applyGuard(guard_, plan_);
      if (couldWriteHere && access(".", W_OK) != 0 && !options_.isQuiet) {
        complain(tr("no scratch layer fits {folder}, so the simulated job cannot write to it",
                    record_.directory));
      }
      if (network_) network_->confineJob(options_.isQuiet);
    } catch (const std::exception& error) {
      complain(describeError(error));
      return kOwnFailure;
    }
    noteIfUnseen(files_.notesPath().c_str(), command[0], true, environ);
    supervisor_.prepareJob();
    execvp(command[0], command);

    const int cause = errno;
    const bool isMissing = cause == ENOENT && std::strchr(command[0], '/') == nullptr;
    complain(tr("cannot run '{program}': {why}", command[0],
                isMissing ? tr("command not found") : describeErrno(cause)));
    return cause == ENOENT ? kNotFound : kCannotRun;
  }

  // From here on nothing may throw: our end would be the job's.
  JobEnd superviseJob() {
    // A job that closes a descriptor must be seen to, by whoever has the other end.
    inherited_.clear();
    if (network_) network_->start();
    std::optional<Helper> helper;
    try {
      writeLauncherRecord(files_.launcherPath(), record_);
      if (caller_.onStart) caller_.onStart(record_.jobPid, files_.folder);
      helper.emplace(files_, record_, command_, caller_.report, [this] { cleanUp(); });
    } catch (const std::exception& error) {
      complain(tr("no report: {why}", describeError(error)));
    }
    closeStreams();

    const JobEnd end =
        supervisor_.waitFor(record_.jobPid, network_ ? network_->descriptors() : std::vector<int>(),
                            [this] { network_->serve(); });
    supervisor_.stopWitness();
    if (network_) network_->finish(end.waitStatus != 0);
    leaveGpus();
    if (helper) helper->finish(end, supervisor_);
    return end;
  }

  void leaveGpus() {
    watcher_.reset();
    cap_.memberships.clear();
  }

  void cleanUp() const {
    if (variables_.contains(kWatcherVariable)) unlink(variables_.at(kWatcherVariable).c_str());
    if (!plan_.scratch.empty()) removeScratchFolder(plan_.scratch);
  }

  const RunOptions& options_;
  const Caller& caller_;
  std::vector<std::string> words_;
  std::vector<char*> pointers_ = nullTerminated(words_);
  const std::span<char*> command_{pointers_.data(), words_.size()};
  std::vector<Descriptor> inherited_ = inheritedDescriptors();
  Variables variables_;
  Supervisor supervisor_;
  LauncherRecord record_;
  RunFiles files_;
  CapPlan cap_;
  std::unique_ptr<ChildProcess> watcher_;
  GuardPlan plan_;
  Guard guard_ = Guard::None;
  std::optional<NetworkGuard> network_;
};

}  // namespace

int runJob(const JobSpec& spec, const Caller& caller) {
  for (const auto& [name, value] : spec.environment) {
    if (value) {
      setenv(name.c_str(), value->c_str(), 1);
    } else {
      unsetenv(name.c_str());
    }
  }
  holdClosedStreams();
  return Launch(spec, caller).run();
}

}  // namespace cuwhy
