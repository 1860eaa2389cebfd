#include "replay/live_run.h"

#include "common/settings.h"
#include "frameworks/frameworks.h"
#include "replay/endings.h"

namespace cuwhy {
namespace {

ReplayObserver& asObserver(LoopTracker& tracker) { return tracker; }

void addOthersOnGpu(const Dump& dump, const ProcessReader& process, Facts& facts) {
  const std::string uuid = process.definitions().uuidOf(facts.memory->device);
  const auto sample =
      std::find_if(dump.samples.rbegin(), dump.samples.rend(), [&](const auto& each) {
        return each.uuid == uuid && each.host == process.header().file.host;
      });
  if (sample == dump.samples.rend() || !sample->hasUsers) return;
  facts.memory->otherProcesses = 0;
  for (const GpuUser& user : sample->users) {
    if (user.isOfJob) continue;
    facts.neighbours.push_back({user.pid, user.name, user.user, user.bytes, user.isGraphics});
    *facts.memory->otherProcesses += user.bytes.value_or(0);
  }
  // In a container, NVML may list the job by ids that it does not know.
  if (std::ranges::none_of(sample->users, &GpuUser::isOfJob)) {
    facts.neighbours.clear();
    facts.memory->otherProcesses.reset();
  }
  std::ranges::sort(facts.neighbours, std::greater{}, &Neighbour::bytes);
}

}  // namespace

void History::add(uint64_t time, uint64_t bytes) {
  constexpr size_t kMost = 512;
  if (start == 0) start = time;
  while (minusOrZero(time, start) >= kMost * stretch && stretch < UINT64_MAX / (2 * kMost)) {
    for (size_t i = 0; i < highest.size(); ++i)
      highest[i / 2] = i % 2 == 0 ? highest[i] : std::max(highest[i - 1], highest[i]);
    highest.resize((highest.size() + 1) / 2);
    stretch *= 2;
  }
  if (highest.empty() || minusOrZero(time, start) >= highest.size() * stretch)
    highest.resize(std::min(minusOrZero(time, start) / stretch + 1, kMost), latest);
  highest.back() = std::max(highest.back(), latest = bytes);
}

void LiveRun::Process::sample(const ProcessState& now) {
  const format::Usage usage = now.blocks.usage(device);
  if (!now.isInGap) history.add(now.time, hasTensors ? usage.tensorBytes : usage.deviceBytes);
}

void LiveRun::Process::onCall(const ProcessState& now, const CallEvent& call) {
  for (auto& [number, tracker] : loops) asObserver(tracker).onCall(now, call);
}

void LiveRun::Process::onBlockBegin(const ProcessState& now, const LiveBlock& live) {
  const format::BlockBegin& block = live.block;
  const int own = std::max<int>(block.device, 0);
  asObserver(loops.try_emplace(own, now, own).first->second).onBlockBegin(now, live);
  if (block.kind == format::BlockKind::Context && !now.isInGap) contextBytes[own] += block.bytes;
  if (block.kind == format::BlockKind::Tensor && !std::exchange(hasTensors, true)) history = {};
  if (const uint64_t bytes = now.blocks.usage(own).deviceBytes; bytes > peak) {
    peak = bytes;
    device = own;
  }
  sample(now);
}

void LiveRun::Process::onBlockEnd(const ProcessState& now, const LiveBlock& live, BlockFate fate) {
  asObserver(loops.at(std::max<int>(live.block.device, 0))).onBlockEnd(now, live, fate);
  sample(now);
}

void LiveRun::Process::onGap(const ProcessState& now, const Gap& gap) {
  for (auto& [number, tracker] : loops) asObserver(tracker).onGap(now, gap);
}

void LiveRun::Process::onTrend(const ProcessState& now, const Trend& trend) {
  for (auto& [number, tracker] : loops) asObserver(tracker).onTrend(now, trend);
}

void LiveRun::Process::onGapEnd(const ProcessState& now) {
  for (auto& [number, tracker] : loops) asObserver(tracker).onGapEnd(now);
}

void LiveRun::Process::onTensorName(const ProcessState& now, const TensorName& name) {
  names.add(name, now.time);
}

void LiveRun::Process::onModuleName(const ProcessState& /*now*/, const ModuleName& module) {
  modulePaths[{module.address, module.className}] = module.path;
}

void LiveRun::Process::onProcessBytes(const ProcessState& now, const format::ProcessBytes& shown) {
  contextBytes[shown.device] = minusOrZero(shown.bytes, now.blocks.usage(shown.device).deviceBytes);
}

LiveRun::LiveRun(const Dump& dump, const LauncherRecord* launcher) : replay_(dump), symbols_(dump) {
  if (launcher != nullptr) replay_.keepToLauncher(*launcher);
  replay_.subscribeEach([this](const ProcessState& state) -> ReplayObserver& {
    return processes_.emplace_back(state);
  });
}

bool LiveRun::isRunning() const {
  // One on another host is taken to run until it has said otherwise.
  const bool isElsewhere =
      std::ranges::any_of(dump().launchers, [](const LauncherRecord& launcher) {
        return !launcher.endTime && launcher.host != hostName();
      });
  return isJobRunning(dump()) || isElsewhere ||
         (dump().launchers.empty() &&
          std::ranges::any_of(replay_.processes(), &ProcessReader::isRunning));
}

std::optional<size_t> LiveRun::fullestProcess() const {
  const auto most = std::ranges::max_element(processes_, {}, [&](const Process& process) {
    return std::pair(hasAllocated(process.state.index), process.peak);
  });
  return most != processes_.end() && most->peak != 0 ? std::optional(most->state.index)
                                                     : std::nullopt;
}

Facts LiveRun::factsOf(size_t index) {
  Process& process = processes_[index];
  const ProcessState& state = process.state;
  const int device = process.device;
  Facts facts{.folder = dump().folder};
  for (const LauncherRecord& launcher : dump().launchers) {
    facts.command = launcher.command;
    facts.directory = launcher.directory;
    facts.simulatedGpu = launcher.simulatedGpu;
  }
  facts.coverage = {.driver = true, .tensors = process.hasTensors};
  facts.processes = {describeProcess(state.reader, dump())};
  facts.processes.front().peak = process.peak;

  Memory& memory = facts.memory.emplace(Memory{.device = device, .process = index});
  memory.total = totalBytesOf(state.definitions, device);
  memory.direct = state.blocks.usage(device).deviceBytes;
  if (process.contextBytes.contains(device)) memory.context = process.contextBytes[device];
  memory.siblingProcesses = 0;
  for (Process& other : processes_) {
    if (&other == &process || !other.state.reader.isRunning()) continue;
    for (const auto& [number, gpu] : other.state.definitions.gpus) {
      if (gpu.uuid == state.definitions.uuidOf(device) && other.loops.contains(number))
        *memory.siblingProcesses +=
            other.state.blocks.usage(number).deviceBytes + other.contextBytes[number];
    }
  }
  if (const auto cap = state.definitions.caps.find(device); cap != state.definitions.caps.end()) {
    facts.cap = cap->second;
    memory.cap = cap->second.bytes;
  }
  addOthersOnGpu(dump(), state.reader, facts);
  if (process.hasTensors)
    facts.position = {state.steps.step(), state.steps.phase(), state.steps.hasLostCount()};
  if (!state.definitions.pools.empty())
    facts.poolOwner = &ownerOfTensor(
        state.definitions, {.flags = static_cast<uint16_t>(state.definitions.pools.begin()->first
                                                           << format::Origin::kPoolShift)});

  if (const auto tracker = process.loops.find(device); tracker != process.loops.end())
    facts.leak = tracker->second.leak(symbols_);
  if (facts.leak) addLeakLimit(state.definitions, facts);
  return facts;
}

void LiveRun::addHolders(Facts& facts) {
  Memory& memory = *facts.memory;
  const Process& process = processes_[memory.process];
  const ProcessState& state = process.state;
  HeldBlocks held{.modulePaths = process.modulePaths, .backwardStart = state.steps.backwardStart()};
  const Pools pools = divideBlocks(state, memory.device, process.hasTensors, {}, false, held);
  process.names.applyTo(held, false);
  facts.poolOwner = pools.owner;
  if (process.hasTensors) {
    memory.tensors = state.blocks.usage(memory.device).tensorBytes;
    memory.cached = pools.cachedBytes;
    memory.direct = minusOrZero(*memory.direct, *memory.tensors + *memory.cached);
  }
  cuwhy::addHolders(held, state.definitions, state.roles, symbols_, facts);
}

}  // namespace cuwhy
