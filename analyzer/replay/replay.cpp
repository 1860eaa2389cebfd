#include "replay/replay.h"

#include <algorithm>
#include <sstream>

#include "frameworks/frameworks.h"

namespace cuwhy {

using format::RecordType;

Replay::Replay(Dump dump) : dump_(std::move(dump)) {
  for (const std::string& stem : dump_.processStems) processes_.emplace_back(stem);
  std::ranges::stable_sort(
      processes_, {}, [](const ProcessReader& process) { return process.header().file.startTime; });
  for (ProcessReader& process : processes_) tracks_.emplace_back(tracks_.size(), process);
}

void Replay::subscribe(ReplayObserver& observer) {
  subscribeEach([&observer](const ProcessState&) -> ReplayObserver& { return observer; });
}

void Replay::subscribe(size_t process, ReplayObserver& observer) {
  tracks_[process].observers.push_back(&observer);
}

void Replay::subscribeEach(
    const std::function<ReplayObserver&(const ProcessState&)>& makeObserver) {
  for (Track& track : tracks_) track.observers.push_back(&makeObserver(track.state));
  subscriptions_.push_back(makeObserver);
}

void Replay::keepToLauncher(const LauncherRecord& launcher) { onlyLauncher_ = launcher; }

void Replay::enqueue(Track& track) {
  if (const format::FileHeader& file = track.state.reader.header().file;
      onlyLauncher_ && (static_cast<int>(file.launcherPid) != onlyLauncher_->pid ||
                        !onlyLauncher_->host.starts_with(file.host)))
    return;
  track.next = track.source != nullptr ? track.source->next() : nullptr;
  if (track.next != nullptr) turns_.emplace(track.next->time, track.state.index);
}

void Replay::run(uint64_t until) {
  if (!std::exchange(hasBegun_, true)) {
    for (Track& track : tracks_) enqueue(track);
  }
  while (!turns_.empty() && turns_.top().first <= until) {
    const size_t index = turns_.top().second;
    turns_.pop();
    Track& track = tracks_[index];
    const Turn last{until, SIZE_MAX};
    const Turn end = turns_.empty() ? last : std::min(last, turns_.top());
    for (; track.next != nullptr && Turn(track.next->time, index) < end;
         track.next = track.source->next()) {
      track.play(true);
    }
    if (track.next != nullptr) turns_.emplace(track.next->time, index);
  }
}

void Replay::scan() {
  for (Track& track : tracks_) {
    while ((track.next = track.source->next()) != nullptr) track.play(false);
  }
}

void Replay::follow(const std::function<bool()>& waitForMore) {
  for (run(); waitForMore(); run()) takeInNewEvents();
}

void Replay::takeInNewEvents() {
  dump_ = openDump(dump_.folder);
  for (ProcessReader& process : processes_) process.refresh();
  for (const std::string& stem : dump_.processStems) {
    if (std::ranges::count(processes_, stem, &ProcessReader::stem) != 0) continue;
    Track& track = tracks_.emplace_back(tracks_.size(), processes_.emplace_back(stem));
    for (const auto& makeObserver : subscriptions_)
      track.observers.push_back(&makeObserver(track.state));
  }
  for (Track& track : tracks_) enqueue(track);
}

void Replay::rewind(std::optional<size_t> only) {
  tracks_.clear();
  rereaders_.clear();
  subscriptions_.clear();
  turns_ = {};
  hasBegun_ = false;
  for (ProcessReader& process : processes_) {
    Track& track = tracks_.emplace_back(tracks_.size(), process);
    track.source = only && only != track.state.index
                       ? nullptr
                       : &rereaders_.emplace_back(process.stem(), ProcessReader::Reads::OnlyEvents);
  }
}

std::optional<format::BlockBegin> Replay::upcomingBlock(size_t process) const {
  const Event* next = tracks_[process].next;
  if (next == nullptr || next->record.header.type != RecordType::BlockBegin) return std::nullopt;
  return next->record.as<format::BlockBegin>();
}

void Replay::Track::endBlock(const LiveBlock& live, BlockFate fate) {
  tell(&ReplayObserver::onBlockEnd, live, fate);
  unusedNotes.push_back(live.note);
}

[[gnu::flatten]] void Replay::Track::play(bool keepsBlocks) {
  const format::RecordView& record = next->record;
  state.event = record.header;
  state.time = next->time;
  if (state.isInGap && next->source == Event::Source::Stream) {
    state.isInGap = false;
    tell(&ReplayObserver::onGapEnd);
  }
  if (record.header.type == RecordType::BlockBegin && keepsBlocks) {
    LiveBlock& live = state.blocks.begin(record.as<format::BlockBegin>(), [&](const auto& ended) {
      endBlock(ended, BlockFate::Implied);
    });
    if (unusedNotes.empty()) unusedNotes.push_back(notes++);
    live.note = unusedNotes.back();
    unusedNotes.pop_back();
    if (const format::BlockBegin& block = live.block;
        block.kind == format::BlockKind::Tensor && !state.isInGap) {
      state.steps.add(block.origin, state.roles.phaseOf(block.origin), state.time);
    }
    tell(&ReplayObserver::onBlockBegin, live);
  } else if (record.header.type == RecordType::BlockBegin) {
    tell(&ReplayObserver::onBlockBegin, LiveBlock{record.as<format::BlockBegin>()});
  } else if (record.header.type == RecordType::BlockEnd) {
    if (!keepsBlocks) return;
    state.blocks.end(record.as<format::BlockEnd>(),
                     [&](const auto& ended) { endBlock(ended, BlockFate::Freed); });
  } else if (record.header.type == RecordType::Call) {
    tell(&ReplayObserver::onCall,
         CallEvent{record.as<format::Call>(), record.tailAfter<format::Call>()});
  } else {
    playRare();
  }
}

[[gnu::noinline]] void Replay::Track::playRare() {
  const format::RecordView& record = next->record;
  if (next->source == Event::Source::Gap) {
    state.isInGap = true;
    state.blocks.forEach([&](const LiveBlock& live) { endBlock(live, BlockFate::Dropped); });
    state.blocks.clear();
    state.steps.addGap(next->gap.backwardRuns);
    tell(&ReplayObserver::onGap, next->gap);
  }
  switch (record.header.type) {
    case RecordType::ContextEnd:
      return state.blocks.end(record.as<format::ContextEnd>(),
                              [&](const auto& ended) { endBlock(ended, BlockFate::Implied); });
    case RecordType::CapRefusal:
      return tell(&ReplayObserver::onCapRefusal, record.as<format::CapRefusal>());
    case RecordType::ProcessBytes:
      return tell(&ReplayObserver::onProcessBytes, record.as<format::ProcessBytes>());
    case RecordType::BackwardError:
      return tell(&ReplayObserver::onBackwardError, record.as<format::BackwardError>().origin);
    case RecordType::DeviceRead:
      return tell(&ReplayObserver::onDeviceRead, record.as<format::DeviceRead>().origin);
    case RecordType::Outline:
      return tell(&ReplayObserver::onOutline, record.as<format::Outline>());
    case RecordType::Mark:
      return tell(&ReplayObserver::onMark,
                  format::splitTexts(record.tailAfter<format::Mark>(), 1)[0],
                  record.as<format::Mark>().isEnd != 0);
    case RecordType::Name:
      return playName();
    case RecordType::Trend: {
      Trend trend{record.as<format::Trend>()};
      for (std::string_view tail = record.tailAfter<format::Trend>();
           trend.points.size() < trend.pointCount && tail.size() >= sizeof(format::TrendPoint);
           tail.remove_prefix(sizeof(format::TrendPoint))) {
        trend.points.push_back(format::load<format::TrendPoint>(tail));
      }
      if (state.isInGap && !trend.points.empty()) tell(&ReplayObserver::onTrend, trend);
      break;
    }
    default:
      break;
  }
}

void Replay::Track::playName() {
  using format::NameKind;
  const auto name = next->record.as<format::Name>();
  const auto texts = format::splitTexts(next->record.tailAfter<format::Name>(), 7);
  if (format::namesTensor(name.kind)) {
    tell(&ReplayObserver::onTensorName,
         TensorName{name.address, name.kind, texts[0], texts[1], texts[2] == "frozen"});
  } else if (name.kind == NameKind::Module) {
    tell(&ReplayObserver::onModuleName, ModuleName{name.address, texts[0], texts[1]});
  } else if (name.kind == NameKind::Model) {
    tell(&ReplayObserver::onModel,
         Model{texts[0], name.address, texts[1] == "eval",
               std::strtoull(texts[2].c_str(), nullptr, 10),
               std::strtoull(texts[3].c_str(), nullptr, 10), texts[4], texts[5], namedFramework});
  } else if (name.kind == NameKind::Framework) {
    namedFramework = frameworkOfPackage(texts[0]);
    tell(&ReplayObserver::onFrameworkVersion, texts[1]);
  } else if (name.kind == NameKind::Array || name.kind == NameKind::RefusedArray) {
    ArrayShape array{
        name.address,
        {{}, texts[1]},
        std::strtoull(texts[3].c_str(), nullptr, 10),
        std::strtoull(texts[4].c_str(), nullptr, 10),
        {.file = texts[5],
         .line = std::max(static_cast<int>(std::strtol(texts[6].c_str(), nullptr, 10)), 0),
         .loadTime = state.definitions.loadTime},
        name.kind == NameKind::Array,
        texts[0]};
    std::istringstream sizes(texts[2]);
    for (int64_t size = 0; sizes >> size;) array.shape.sizes.push_back(size);
    tell(&ReplayObserver::onArrayShape, array);
  } else if (name.kind == NameKind::Keeper) {
    tell(&ReplayObserver::onKeeper, readKeptTensors(name.address, texts));
  }
}

}  // namespace cuwhy
