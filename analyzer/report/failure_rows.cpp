#include <algorithm>
#include <sstream>

#include "base/display.h"
#include "causes/phrases.h"
#include "common/size.h"
#include "dump/frame_text.h"
#include "dump/ownership.h"
#include "report/rows.h"

namespace cuwhy {
namespace {

void quote(const Frame& frame, Rows& rows) {
  // Cut, not wrapped: wrapped code reads as other code.
  constexpr size_t kWidth = 80;
  if (frame.source.empty()) return;
  const auto lines = wrap(frame.source, kWidth);
  rows.push_back(code(verbatim(lines.front() + (lines.size() > 1 ? " ..." : ""))));
}

// All the library frames below the user's line fold into one: the module, and its own line.
void addLibraryRows(const Stack& stack, const Frame& lead, const Facts& facts, Rows& rows) {
  const CodePlace& place = facts.place;
  const Text module = place.module.empty()
                          ? verbatim(place.moduleClass)
                          : tr("module {name} ({class})", place.module, place.moduleClass);
  const Frame* model = modelFrame(stack);
  if (model != nullptr && positionOf(model, stack) < positionOf(&lead, stack)) {
    rows.push_back(paragraph(module.empty()
                                 ? tr("in {code}", describeFrame(*model, facts.directory))
                                 : tr("in {module}, {line}", module, lineOf(*model, facts))));
    quote(*model, rows);
  } else if (!module.empty()) {
    rows.push_back(paragraph(tr("in {code}", module)));
  }
}

void addDeclarationRows(const Facts& facts, Rows& rows) {
  constexpr size_t kMost = 8;
  const auto& lines = facts.failure->declarations;
  for (size_t i = 0; i < std::min(lines.size(), kMost); ++i) {
    rows.push_back(paragraph(tr("for the field at {line}", lineOf(lines[i], facts))));
    quote(lines[i], rows);
  }
  if (lines.size() > kMost) rows.push_back(paragraph(tr("and {count} more", lines.size() - kMost)));
}

Text describeRequest(const Failure& failure) {
  const Text call = !failure.call.name.empty() ? verbatim(failure.call.name)
                    : failure.isRefusal()      ? tr("an allocation")
                                               : tr("a call");
  return failure.requested ? tr("{call} of {size}", call, Size{*failure.requested}) : call;
}

}  // namespace

Text lineOf(Frame frame, const Facts& facts) {
  if (!frame.file.empty()) frame.function.clear();
  return verbatim(describeFrame(frame, facts.directory));
}

Rows stackRows(const Stack& stack, const Facts& facts, size_t callers) {
  const auto lead = positionOf(leadingFrame(stack), stack);
  const auto end = stack.end();
  if (lead == end) return {};
  const auto node = std::ranges::find_if(stack, &Frame::isAutogradNode);
  const Row backward =
      paragraph(node != end ? tr("in {node}, the backward of", node->function) : Text());
  Rows rows;
  if (node < lead) rows.push_back(backward);
  rows.push_back(paragraph(verbatim(describeFrame(*lead, facts.directory))));
  quote(*lead, rows);
  addLibraryRows(stack, *lead, facts, rows);

  bool followsNode = false;
  for (auto frame = lead + 1; frame != end; ++frame) {
    if (frame == node) {
      rows.push_back(backward);
      callers = std::max<size_t>(callers, 1);
      followsNode = true;
    } else if (callers != 0 && (lead->isUsers ? frame->isUsers : !frame->function.empty())) {
      const Text caller = verbatim(describeFrame(*frame, facts.directory));
      rows.push_back(paragraph(followsNode ? caller : tr("from {caller}", caller)));
      followsNode = false;
      --callers;
    }
  }
  return rows;
}

Text describePosition(const Facts& facts) {
  constexpr std::array kPhases{phrase("during load"), phrase("during forward"),
                               phrase("during backward"), phrase("during optimizer"),
                               phrase("during evaluation")};
  if (!facts.position) return {};
  const auto step = facts.position->step;
  const Phase phase = facts.position->phase;
  const Text during = kPhases[static_cast<size_t>(phase)].text();
  if (!step) return phase == Phase::Load ? Text() : during;
  if (phase == Phase::Evaluation) return tr("during evaluation, after step {step}", *step);
  return tr("in step {step}, {duringPhase}", *step, during);
}

Rows failureRows(const Facts& facts, size_t callers) {
  const Failure& failure = *facts.failure;
  const ProcessFacts& process = facts.processes[failure.process];
  Row first{{describeRequest(failure), verbatim(failure.call.statusName())}};
  const Text shape = verbatim(failure.tensor ? failure.tensor->text() : "");
  if (failure.isTensorRefusal && failure.requested) {
    first = {{verbatim(formatSize(*failure.requested)), shape, verbatim(failure.label)}};
  } else if (failure.tensor && failure.record) {
    first.cells.insert(first.cells.begin() + 1, shape);
  }
  first.cells.emplace_back(describePosition(facts));
  if (facts.processes.size() > 1) {
    first.cells.emplace_back(process.rank
                                 ? tr("(process {pid}, rank {rank})", process.pid, *process.rank)
                                 : tr("(process {pid})", process.pid));
  }
  Rows rows = stackRows(failure.stack, facts, callers);
  rows.insert(rows.begin(), first);
  addDeclarationRows(facts, rows);
  return rows;
}

Rows argumentRows(const RecordedCall& call) {
  const std::string list = call.argumentsText();
  if (list.empty()) return {};
  return {Row{}, paragraph(verbatim(call.name + "(" + list + ") = " + call.statusName()))};
}

Rows kernelRows(const Failure& failure) {
  std::vector<std::string> names;
  for (const std::string& kernel : failure.lastKernels) {
    const std::string name = kernel.starts_with('(') ? kernel : shortFunction(kernel);
    if (names.size() < 4 && (names.empty() || names.back() != name)) names.push_back(name);
  }
  if (failure.isRefusal() || names.empty()) return {};
  return {paragraph(tr("Newest first: {kernels}", joinNames(names)))};
}

Rows driverLogRows(const Failure& failure) {
  Rows rows;
  std::istringstream log((failure.inner ? failure.inner->driverLog : "") +
                         (failure.record ? failure.record->driverLog : ""));
  for (std::string entry; std::getline(log, entry);) rows.push_back(paragraph(verbatim(entry)));
  if (rows.size() > 3) rows.erase(rows.begin(), rows.end() - 3);
  return rows;
}

Rows operandRows(const Facts& facts) {
  Rows rows;
  if (!facts.gemm) return rows;
  for (const Operand& operand : facts.gemm->operands) {
    const Text name = verbatim(operand.name);
    if (operand.state == Operand::State::Unknown) {
      rows.push_back(
          {{name, tr("{address:#x}, in no allocation that was recorded", operand.address)}});
      continue;
    }
    Text block = operand.shape ? verbatim(operand.shape->text())
                               : tr("an allocation of {size}", Size{operand.blockBytes});
    if (operand.offset != 0) block = tr("{block} + {offset} bytes", block, operand.offset);
    if (facts.gemm->isOnOtherGpu(operand))
      block = tr("{block} on GPU {device}", block, operand.device);
    rows.push_back({{name, verbatim(operand.tensorName), block, placeOf(operand.stack, facts),
                     operand.state == Operand::State::Freed ? tr("(freed)") : Text()}});
  }
  return rows;
}

Rows lastSuccessRows(const Facts& facts) {
  if (!facts.gemm) return {};
  if (!facts.gemm->lastSuccess)
    return {paragraph(tr("No such call from this line had succeeded before."))};
  Texts changes;
  for (const Argument& earlier : facts.gemm->lastSuccess->arguments) {
    const Argument* now = facts.gemm->call.find(earlier.name);
    if (now == nullptr || !now->word || !earlier.word || now->word == earlier.word ||
        (earlier.type == "pointer" && now->word != 0U)) {
      continue;
    }
    changes.push_back(
        tr("{argument} was {earlier} (now {now})", earlier.name, earlier.text(), now->text()));
  }
  return {paragraph(sentences(
      {trn(facts.gemm->successes, "This call had succeeded once.",
           "This call had succeeded {n} times."),
       changes.empty() ? tr("The last time, its sizes and types were the same.")
                       : tr("The last time, {changes}.", join(changes, Separator::Comma))}))};
}

}  // namespace cuwhy
