#include "report/terminal.h"

#include <fmt/core.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <sstream>

#include "causes/phrases.h"
#include "common/file.h"
#include "common/settings.h"
#include "report/gemm_text.h"
#include "report/rank_text.h"
#include "report/tensor_text.h"
#include "report/text.h"

namespace cuwhy {
namespace {

constexpr size_t kMargin = 11;
constexpr size_t kBarWidth = 30;

std::string dumpPath(const Facts& facts) { return shortPath(facts.folder, realPath(".")); }

std::string labelOf(const Facts& facts) {
  return facts.isSimulated() ? "cuwhy (simulated): " : "cuwhy: ";
}

class Page {
 public:
  Page(const Facts& facts, const Verdict& verdict, const TerminalStyle& style, Detail detail)
      : facts_(facts), verdict_(verdict), style_(style), isFull_(detail == Detail::Full) {}

  std::string write() {
    headline();
    failure();
    if (isFull_ || verdict_.summary.find("out of memory on") != std::string::npos ||
        (verdict_.cause == "unknown" && facts_.failure && facts_.failure->refusal() != nullptr)) {
      memory();
      section("Holders", describeHolders(facts_, isFull_ ? 12 : 4, style_.width - kMargin), false);
      section("Layers", describeLayers(facts_, isFull_ ? 6 : 2), false);
    }
    section("Operands", describeOperands(facts_), false);
    section("Before", describeLastSuccess(facts_));
    section("Ranks", describeRankGroups(facts_), false);
    section("Why", verdict_.evidence);
    fixes();
    if (!verdict_.alternatives.empty()) {
      section("Or", {"It could also be: " + joined(verdict_.alternatives) + "."});
    }
    for (const Warning& warning : verdict_.warnings) section("Warning", {warning.text});
    section("Gaps", facts_.gaps);
    if (isFull_) inventory();
    if (facts_.coverage.driver) {
      const std::string path = shellWord(dumpPath(facts_));
      section("More", {isFull_ ? "cuwhy log " + path + " --last 20" : "cuwhy explain " + path},
              false);
    }
    return text_;
  }

 private:
  static std::string joined(const Lines& words) {
    std::string text;
    for (const std::string& word : words) text += (text.empty() ? "" : ", ") + word;
    return text;
  }

  std::string bold(const std::string& text) const {
    return style_.hasColour ? "\x1b[1m" + text + "\x1b[0m" : text;
  }

  // Everything on the page goes through here or through headline().
  void section(std::string label, const Lines& paragraphs, bool mayWrap = true) {
    if (paragraphs.empty()) return;
    text_ += '\n';
    for (const std::string& paragraph : paragraphs) {
      for (const std::string& line :
           wrap(printable(paragraph), mayWrap ? style_.width - kMargin : SIZE_MAX)) {
        text_ += "  " + (label.empty() ? "" : bold(label)) +
                 std::string(kMargin - 2 - label.size(), ' ') + line + '\n';
        label.clear();
      }
    }
  }

  void headline() {
    const std::string label = labelOf(facts_);
    // One line, however long, so that it can be searched for.
    text_ += bold(label + printable(verdict_.summary)) +
             fmt::format(" ({}, {})\n", verdict_.cause, nameOf(verdict_.confidence));
  }

  void failure() {
    const size_t callers = isFull_ ? 12 : 2;
    if (!facts_.failure) {
      const Exception* exception = facts_.exception();
      if (exception != nullptr) section("Raised", describeStack(exception->stack, facts_, callers));
      return;
    }
    const Failure& failure = *facts_.failure;
    const ProcessFacts& process = facts_.processes[failure.process];
    Lines lines{fmt::format("{}{}  {}", failure.call.name,
                            failure.requested ? " of " + formatSize(*failure.requested) : "",
                            failure.call.statusName())};
    if (failure.isTensorRefusal && failure.requested) {
      lines.back() =
          formatSize(*failure.requested) + (failure.tensor ? "  " + failure.tensor->text() : "");
    }
    if (const std::string position = describePosition(facts_); !position.empty()) {
      lines.back() += "  " + position;
    }
    if (facts_.processes.size() > 1) {
      lines.back() += fmt::format("  (process {}{})", process.pid,
                                  process.rank ? fmt::format(", rank {}", *process.rank) : "");
    }
    std::ranges::copy(describeStack(failure.stack, facts_, callers), std::back_inserter(lines));
    section("Failed", lines);
    if (verdict_.cause != "unknown" && verdict_.cause != "earlier-device-fault") return;

    Lines kernels;
    for (const std::string& kernel : failure.lastKernels) {
      const std::string name = kernel.starts_with('(') ? kernel : shortFunction(kernel);
      if (kernels.size() < 4 && (kernels.empty() || kernels.back() != name)) {
        kernels.push_back(name);
      }
    }
    if (failure.refusal() == nullptr && !kernels.empty()) {
      section("Kernels", {"Newest first: " + joined(kernels)});
    }
    Lines log;
    std::istringstream entries((failure.inner ? failure.inner->driverLog : "") +
                               failure.call.driverLog);
    for (std::string entry; std::getline(entries, entry);) log.push_back(entry);
    if (log.size() > 3) log.erase(log.begin(), log.end() - 3);
    section("Driver", log);
  }

  std::string bar(const Memory& memory) const {
    const auto cells = [&](uint64_t bytes) {
      const double share =
          static_cast<double>(bytes) / static_cast<double>(std::max<uint64_t>(*memory.total, 1));
      return static_cast<size_t>(std::lround(std::min(share, 1.0) * kBarWidth));
    };
    const size_t job = cells(memory.jobBytes() + memory.context.value_or(0));
    const size_t used = memory.free
                            ? std::max(job, kBarWidth - cells(*memory.free))
                            : std::min(kBarWidth, job + cells(memory.otherProcesses.value_or(0)));
    std::string text;
    for (size_t cell = 0; cell < kBarWidth; ++cell) {
      const size_t shade = cell < job ? 0 : cell < used ? 1 : 2;
      text +=
          style_.hasUnicode ? std::array{"█", "▓", "░"}[shade] : std::array{"#", "+", "."}[shade];
    }
    return text;
  }

  void memory() {
    if (!facts_.memory || (!facts_.memory->total && facts_.memory->jobBytes() == 0)) return;
    const Memory& memory = *facts_.memory;
    Lines lines;
    const auto row = [&](Bytes bytes, const std::string& what) {
      if (bytes.value_or(0) != 0) {
        lines.push_back(fmt::format("{:>8}  {}", formatSize(*bytes), what));
      }
    };
    if (memory.total) {
      row(memory.total,
          bar(memory) + (facts_.failure || !facts_.place.node.empty() ? "" : "  at the peak"));
    }
    row(memory.tensors, "tensors: " + describeCategories(facts_));
    row(memory.cached, "cached by PyTorch, unused");
    row(memory.direct,
        memory.tensors ? "allocated outside PyTorch's pool" : "allocated by this process");
    row(memory.siblingProcesses, "other processes of this job");
    row(memory.context, "CUDA context");
    const std::string names = namesOfNeighbours(facts_);
    row(memory.otherProcesses, "other processes" + (names.empty() ? "" : ": " + names));
    std::string rest = memory.context ? "loaded kernels, the driver's own" : "the CUDA context";
    if (!memory.otherProcesses) rest += ", and any other process";
    row(memory.unexplained, memory.free ? "unexplained: " + rest : "the rest: free, " + rest);
    row(memory.free, "free");
    if (memory.cap) {
      row(memory.cap, facts_.cap->group.empty() ? "is the job's cap"
                                                : "is the cap of the group " + facts_.cap->group);
    }
    section(fmt::format("GPU {}", memory.device), lines);
  }

  void fixes() {
    Lines lines;
    for (const Fix& fix : verdict_.fixes) {
      lines.push_back(fix.text);
      for (const auto& [name, value] : fix.environment) {
        lines.push_back("    " + name + "=" + shellWord(value));
      }
    }
    section("Fix", lines);
  }

  void inventory() {
    Lines lines;
    if (!facts_.command.empty()) {
      lines.emplace_back();
      for (const std::string& word : facts_.command) lines.back() += shellWord(word) + " ";
      lines.back().pop_back();
    }
    std::map<std::string, size_t> gpus;
    for (const Gpu& gpu : facts_.gpus) {
      ++gpus[fmt::format("{} (compute capability {}.{})", gpu.name, gpu.major, gpu.minor)];
    }
    for (const auto& [gpu, count] : gpus) lines.push_back(fmt::format("on {} x {}", count, gpu));
    Lines versions;
    for (const Library& library : facts_.libraries) {
      if (!library.version.empty()) versions.push_back(library.name + " " + library.version);
    }
    if (!versions.empty()) lines.push_back("with " + joined(versions));
    section("Job", lines);
  }

  const Facts& facts_;
  const Verdict& verdict_;
  const TerminalStyle& style_;
  const bool isFull_;
  std::string text_;
};

}  // namespace

TerminalStyle TerminalStyle::of(int descriptor) {
  TerminalStyle style;
  if (winsize size{}; ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col != 0) {
    style.width = std::clamp<size_t>(size.ws_col, 40, style.width);
  }
  style.hasColour =
      isatty(descriptor) != 0 && variable("NO_COLOR").empty() && variable("TERM") != "dumb";
  for (const char* name : {"LANG", "LC_CTYPE", "LC_ALL"}) {
    const std::string locale = variable(name);
    if (!locale.empty()) style.hasUnicode = strcasestr(locale.c_str(), "utf") != nullptr;
  }
  return style;
}

std::string terminalReport(const Facts& facts, const Verdict& verdict, const TerminalStyle& style,
                           Detail detail) {
  return Page(facts, verdict, style, detail).write();
}

std::string successLine(const Facts& facts, const Verdict& verdict) {
  std::string line = labelOf(facts);
  if (verdict.cause != "none") {
    line += verdict.summary;
  } else if (facts.peak) {
    line += fmt::format("peak {}{} on GPU {}", formatSize(facts.peak->bytes),
                        facts.peak->total ? " of " + formatSize(*facts.peak->total) : "",
                        facts.peak->device);
  } else {
    line += facts.coverage.driver ? "peak 0 B of GPU memory" : "the job made no CUDA call";
  }
  if (const uint64_t survived = survivedCount(facts)) {
    line += "; got past " + countOf(survived, "failed call");
  }
  if (verdict.cause == "none" && !facts.unseen.empty()) {
    line += "; " + describeUnseen(facts.unseen.front());
  }
  if (facts.cap) line += "; cap " + formatSize(facts.cap->bytes);
  if (facts.imbalance) line += "; " + describeImbalance(*facts.imbalance);
  std::string text = printable(line + "; dump: " + dumpPath(facts)) + "\n";
  for (const Warning& warning : verdict.warnings) {
    text += labelOf(facts) + "warning: " + printable(warning.text) + "\n";
  }
  return text;
}

std::string casualtyLine(const Facts& facts) {
  const std::string first =
      facts.firstToFail ? nameOfProcess(facts, *facts.firstToFail, false) : "another rank";
  return printable(labelOf(facts) + first + " failed first; see: cuwhy explain " +
                   shellWord(dumpPath(facts))) +
         "\n";
}

}  // namespace cuwhy
