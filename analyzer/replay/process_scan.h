// What the first pass over a run keeps of each process.
#pragma once

#include <bitset>

#include "replay/failure_tracker.h"
#include "replay/replay.h"

namespace cuwhy {

struct ProcessScan : ReplayObserver {
  FailureTracker failures;
  uint64_t lastEventTime = 0;
  uint64_t lastNameTime = 0;
  std::vector<std::pair<uint64_t, Gap>> gaps;  // each with the time at which it begins
  bool hasLittleAfter = false;
  bool hasMarks = false;
  std::optional<format::Origin> lastBackwardError;
  uint64_t backwardErrorTime = 0;
  std::bitset<format::kMaxDevices> devices;  // on which it had a block
  int lastDevice = 0;
  std::optional<format::Origin> lastDeviceRead;
  uint64_t blocksSinceRead = 0;
  std::optional<format::Origin> firstCall;
  format::Origin lastBlock;
  uint64_t lastBlockTime = 0;

 private:
  void onCall(const ProcessState& now, const CallEvent& call) override {
    failures.addCall(call, now.reader, now.isInGap);
    if (!firstCall) firstCall = call.origin;
  }
  void onBlockBegin(const ProcessState& now, const LiveBlock& live) override {
    if (!now.isInGap) failures.addBlock(live.block, now.reader);
    ++blocksSinceRead;
    lastBlock = live.block.origin;
    lastBlockTime = now.time;
    lastDevice = std::max<int>(live.block.device, 0);
    devices[Blocks::indexOf(lastDevice)] = true;
  }
  void onCapRefusal(const ProcessState&, const format::CapRefusal& refusal) override {
    failures.addCapRefusal(refusal);
  }
  void onBackwardError(const ProcessState& now, const format::Origin& origin) override {
    lastBackwardError = origin;
    backwardErrorTime = now.time;
  }
  void onDeviceRead(const ProcessState&, const format::Origin& origin) override {
    lastDeviceRead = origin;
    blocksSinceRead = 0;
  }
  void onMark(const ProcessState&, const std::string&, bool) override { hasMarks = true; }
  void onArrayShape(const ProcessState& now, const ArrayShape&) override {
    lastNameTime = now.time;
  }
  void onGap(const ProcessState& now, const Gap& gap) override { gaps.emplace_back(now.time, gap); }
  void onOutline(const ProcessState&, const format::Outline& outline) override {
    devices[Blocks::indexOf(outline.device)] = true;
  }
  void onTensorName(const ProcessState& now, const TensorName&) override {
    lastNameTime = now.time;
  }
  void onModuleName(const ProcessState& now, const ModuleName&) override {
    lastNameTime = now.time;
  }
  void onModel(const ProcessState& now, const Model&) override { lastNameTime = now.time; }
  void onFrameworkVersion(const ProcessState& now, const std::string&) override {
    lastNameTime = now.time;
  }
};

}  // namespace cuwhy
