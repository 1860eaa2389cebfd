#include "report/json_report.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cmath>

#include "base/language.h"
#include "causes/phrases.h"

namespace cuwhy {
namespace {

constexpr int kSchema = 1;

template <class Items, class Convert>
Json listOf(const Items& items, const Convert& convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

Json onlyIf(bool isKnown, const Json& value) { return isKnown ? value : Json(); }

double secondsOf(uint64_t time) { return static_cast<double>(time) / 1e9; }

Json valueJson(const Argument& argument) {
  if (!argument.word) return nullptr;
  if (argument.type == "unsigned") return *argument.word;
  if (argument.type == "real" && std::isfinite(std::bit_cast<double>(*argument.word))) {
    return std::bit_cast<double>(*argument.word);
  }
  // A number also for an enum's value that has no name.
  const std::string text = argument.text();
  const auto number = static_cast<int64_t>(*argument.word);
  return text == std::to_string(number) ? Json(number) : Json(text);
}

Json exceptionJson(const std::optional<Exception>& exception) {
  if (!exception) return nullptr;
  return {{"type", exception->type},
          {"message", exception->message},
          {"stack", stackJson(exception->stack)}};
}

Json operandJson(const Operand& operand) {
  const bool isKnown = operand.state != Operand::State::Unknown;
  Json json{{"operand", operand.name},
            {"state", onlyIf(isKnown, operand.state == Operand::State::Live ? "live" : "freed")},
            {"name", textOrNull(operand.tensorName)},
            {"span", orNull(operand.spanBytes)},
            {"offset", onlyIf(isKnown, operand.offset)},
            {"bytes", onlyIf(isKnown, operand.blockBytes)},
            {"device", onlyIf(isKnown && operand.isOnDevice, operand.device)}};
  json.update(shapeJson(operand.shape));
  json["stack"] = stackJson(operand.stack);
  return json;
}

Json lastSuccessJson(const std::optional<GemmFacts>& gemm) {
  if (!gemm || !gemm->lastSuccess) return nullptr;
  return {{"count", gemm->successes},
          {"time", secondsOf(gemm->lastSuccess->time)},
          {"args", argumentsJson(gemm->lastSuccess->arguments)}};
}

Json modelJson(const Model& model) {
  return {{"name", model.name},
          {"parameters", model.parameterBytes},
          {"trained", model.trainedBytes},
          {"optimizer", textOrNull(model.optimizer)}};
}

// The arguments that an error's words give.
Json namedArgumentsJson(const ErrorReport& error) {
  std::vector<Argument> named;
  if (!error.illegalArgument.empty()) named.push_back({error.illegalArgument});
  for (size_t i = 0; i < error.matrixTypes.size(); ++i)
    named.push_back(
        {std::array{"Atype", "Btype", "Ctype"}.at(i), "cudaDataType", error.matrixTypes[i]});
  return argumentsJson(named);
}

// An exception with no failed call behind it counts where it came from the GPU's side of the job.
Json failureJson(const Facts& facts, const Verdict& verdict) {
  const Exception* exception = facts.exception();
  if (!facts.failure && !facts.error().is(ErrorKind::GpuError) &&
      (exception == nullptr || !exception->backwardOrigin))
    return nullptr;
  const Failure failure =
      facts.failure ? *facts.failure : Failure{.process = *facts.raised, .stack = exception->stack};
  const CallResult& call = failure.call;
  const ProcessFacts& process = facts.processes[failure.process];
  const auto position = facts.failure || exception->backwardOrigin ? facts.position : std::nullopt;
  const std::string type =
      exception == nullptr || exception->type.empty() ? "" : exception->type + ": ";
  Json inner;
  if (failure.inner) {
    inner = {{"call", failure.inner->name},
             {"status", failure.inner->statusName()},
             {"args", argumentsJson(failure.inner->arguments)}};
  }
  return {
      {"call", textOrNull(call.name)},
      {"status", facts.failure ? Json(call.statusName()) : textOrNull(facts.error().libraryStatus)},
      {"message", exception == nullptr ? Json() : Json(type + exception->message)},
      {"pid", onlyIf(facts.coverage.run, process.pid)},
      {"rank", orNull(process.rank)},
      {"device", onlyIf(call.device >= 0, call.device)},
      {"requested", orNull(failure.requested)},
      {"name", textOrNull(failure.label)},
      {"time", onlyIf(call.time != 0 && facts.coverage.run, static_cast<double>(call.time) / 1e9)},
      {"argument", textOrNull(verdict.argument)},
      {"tensor", failure.tensor ? shapeJson(failure.tensor) : Json()},
      {"module", textOrNull(facts.place.module)},
      {"module_class", textOrNull(facts.place.moduleClass)},
      {"node", textOrNull(facts.place.node)},
      {"step", position ? orNull(position->step) : Json()},
      {"phase", position ? Json(nameOf(position->phase)) : Json()},
      {"stack", stackJson(failure.stack)},
      {"declarations", stackJson(failure.declarations)},
      {"args", failure.record ? argumentsJson(failure.record->arguments)
                              : namedArgumentsJson(facts.error())},
      {"inner", inner},
      {"operands", facts.gemm ? listOf(facts.gemm->operands, operandJson) : Json()},
      {"last_success", lastSuccessJson(facts.gemm)},
      {"last_kernels", failure.lastKernels},
      {"driver_log", textOrNull((failure.inner ? failure.inner->driverLog : "") +
                                (failure.record ? failure.record->driverLog : ""))}};
}

Json memoryJson(const Facts& facts) {
  const Memory memory = facts.memory.value_or(Memory{});
  return {{"device", facts.memory ? Json(memory.device) : Json()},
          {"total", orNull(memory.total)},
          {"cap", orNull(memory.cap)},
          {"other_processes", orNull(memory.otherProcesses)},
          {"sibling_processes", orNull(memory.siblingProcesses)},
          {"context", orNull(memory.context)},
          {"direct", orNull(memory.direct)},
          {"tensors", orNull(memory.tensors)},
          {"cached", orNull(memory.cached)},
          {"free", orNull(memory.free)},
          {"unexplained", orNull(memory.unexplained)}};
}

Json holderJson(const Holder& holder) {
  Json json{{"bytes", holder.bytes},
            {"count", holder.count},
            {"category", nameOf(holder.category)},
            {"name", textOrNull(holder.name)}};
  json.update(shapeJson(holder.shape));
  json["optimizer"] = textOrNull(holder.owner);
  json["kept_by"] = holder.keeper ? Json(inEnglish(holder.keeper->text())) : Json();
  json["stack"] = stackJson(holder.stack);
  return json;
}

Json processJson(const ProcessFacts& process) {
  return {{"host", process.host},
          {"pid", process.pid},
          {"rank", orNull(process.rank)},
          {"name", textOrNull(process.workerName)},
          {"exit_code", orNull(process.exitCode)},
          {"signal", orNull(process.signal)},
          {"peak", orNull(process.peak)},
          {"peak_tensors", orNull(process.peakTensors)},
          {"exception", exceptionJson(process.exception)},
          {"program", textOrNull(process.program)},
          {"running", process.isRunning}};
}

Json neighbourJson(const Neighbour& neighbour) {
  return {{"pid", neighbour.pid},
          {"name", textOrNull(neighbour.name)},
          {"user", textOrNull(neighbour.user)},
          {"bytes", orNull(neighbour.bytes)},
          {"graphics", neighbour.isGraphics},
          {"bytes_at_start", orNull(neighbour.bytesAtStart)},
          {"most_bytes", orNull(neighbour.mostBytes)}};
}

Json rankGroupJson(const RankGroup& group) {
  constexpr std::array kOutcomes{"failed-first", "failed-later", "casualty",
                                 "failed",       "running",      "succeeded"};
  return {{"ranks", group.ranks},
          {"hosts", group.hosts},
          {"outcome", kOutcomes[static_cast<size_t>(group.outcome)]},
          {"least_peak", group.leastPeak},
          {"most_peak", group.mostPeak}};
}

Json imbalanceJson(const std::optional<Imbalance>& imbalance) {
  if (!imbalance) return nullptr;
  return {
      {"ranks", imbalance->ranks}, {"peak", imbalance->peak}, {"usual_peak", imbalance->usualPeak}};
}

Json capJson(const Facts& facts) {
  if (!facts.cap && !facts.crossing) return nullptr;
  const Cap& cap = facts.cap ? *facts.cap : facts.crossing->cap;
  Json crossed;
  if (const auto& crossing = facts.crossing) {
    crossed = {{"time", secondsOf(crossing->time)},
               {"pid", facts.processes[crossing->process].pid},
               {"device", crossing->device},
               {"held", crossing->heldBytes},
               {"requested", crossing->requestedBytes},
               {"stack", stackJson(crossing->stack)}};
  }
  return {{"mode", cap.onlyWarns ? "warn" : "deny"},
          {"group", textOrNull(cap.group)},
          {"crossed", crossed}};
}

Json survivedJson(const Survived& survived) {
  return {{"call", survived.call},
          {"status", survived.status},
          {"count", survived.count},
          {"pid", survived.pid},
          {"requested", orNull(survived.requested)},
          {"stack", stackJson(survived.stack)}};
}

Json gpuJson(const Gpu& gpu) {
  return {{"name", textOrNull(gpu.name)},
          {"uuid", textOrNull(gpu.uuid)},
          {"pci_bus_id", textOrNull(gpu.busId)},
          {"total", onlyIf(gpu.totalBytes != format::kUnknown, gpu.totalBytes)},
          {"capability", onlyIf(gpu.major != 0, fmt::format("{}.{}", gpu.major, gpu.minor))}};
}

Json libraryJson(const Library& library) {
  return {{"name", library.name},
          {"version", textOrNull(library.version)},
          {"path", textOrNull(library.path)}};
}

Json fixJson(const Fix& fix) {
  Json json{{"text", inEnglish(fix.text)}};
  if (!fix.change.environment.empty()) json["env"] = fix.change.environment;
  if (!fix.change.values.empty()) json["values"] = fix.change.values;
  if (fix.saves) json["saves"] = *fix.saves;
  return json;
}

Json regionJson(const Region& region) {
  return {{"name", region.name},
          {"count", region.count},
          {"device", region.device},
          {"peak", region.bytes},
          {"peak_tensors", orNull(region.tensorBytes)}};
}

Json layerJson(const Layer& layer) { return {{"layer", layer.name}, {"bytes", layer.bytes}}; }
Json unseenJson(const Note& note) { return {{"reason", note.kind}, {"subject", note.subject}}; }
Json warningJson(const Warning& each) {
  return {{"kind", each.kind}, {"text", inEnglish(each.text)}};
}

}  // namespace

Json englishJson(const Texts& texts) { return listOf(texts, inEnglish); }

Json verdictJson(const Verdict& verdict) {
  return {{"cause", idOf(verdict.cause)},
          {"confidence", nameOf(verdict.confidence)},
          {"summary", inEnglish(verdict.summary)},
          {"evidence", englishJson(verdict.evidence)},
          {"fixes", listOf(verdict.fixes, fixJson)},
          {"alternatives",
           listOf(verdict.alternatives, [](auto& other) { return idOf(other.cause); })}};
}

Json shapeJson(const std::optional<TensorShape>& shape) {
  return {{"shape", shape ? Json(shape->sizes) : Json()},
          {"dtype", shape ? textOrNull(shape->dtype) : Json()}};
}

Json stackJson(const Stack& stack) {
  return listOf(stack, [](const Frame& frame) {
    Json json{{"file", textOrNull(frame.file)},
              {"line", onlyIf(frame.line != 0, frame.line)},
              {"function", textOrNull(frame.function)}};
    if (!frame.object.empty()) json["object"] = frame.object;
    if (!frame.source.empty()) json["source"] = frame.source;
    return json;
  });
}

Json argumentsJson(const std::vector<Argument>& arguments) {
  Json json = Json::object();
  for (const Argument& argument : arguments) {
    const size_t dot = argument.name.find('.');
    Json& value = json[argument.name.substr(0, dot)];
    if (dot == std::string::npos) {
      value = valueJson(argument);
      continue;
    }
    if (!value.is_object()) value = Json{{"address", value}};
    value[argument.name.substr(dot + 1)] = valueJson(argument);
  }
  return json;
}

Json jsonOfRegion(const Facts& facts) {
  return {{"schema", kSchema},
          {"simulated", facts.isSimulated()},
          {"region", regionJson(facts.regions.front())},
          {"memory", memoryJson(facts)},
          {"holders", listOf(facts.holders, holderJson)}};
}

std::string jsonReport(const Facts& facts, const Verdict& verdict) {
  const Coverage& coverage = facts.coverage;
  const Json report{
      {"schema", kSchema},
      {"source", facts.coverage.run ? "recording" : "text"},
      {"simulated", facts.isSimulated()},
      {"verdict", verdictJson(verdict)},
      {"failure", failureJson(facts, verdict)},
      {"memory", memoryJson(facts)},
      {"holders", listOf(facts.holders, holderJson)},
      {"activations_by_layer", listOf(facts.activationsByLayer, layerJson)},
      {"regions", listOf(facts.regions, regionJson)},
      {"models", listOf(facts.models, modelJson)},
      {"neighbours", listOf(facts.neighbours, neighbourJson)},
      {"processes", facts.coverage.run ? listOf(facts.processes, processJson) : Json::array()},
      {"ranks", listOf(facts.ranks, rankGroupJson)},
      {"imbalance", imbalanceJson(facts.imbalance)},
      {"cap", capJson(facts)},
      {"warnings", listOf(verdict.warnings, warningJson)},
      {"recovered", survivedCount(facts)},
      {"recovered_failures", listOf(facts.survived, survivedJson)},
      {"coverage",
       {{"driver", coverage.driver},
        {"cublas", coverage.cublas},
        {"nvml", coverage.nvml},
        {"python", coverage.python},
        {"tensors", coverage.tensors}}},
      {"dump", textOrNull(facts.folder)},
      {"command", facts.command},
      {"gpus", listOf(facts.gpus, gpuJson)},
      {"libraries", listOf(facts.libraries, libraryJson)},
      {"unseen", listOf(facts.unseen, unseenJson)},
      {"gaps", englishJson(facts.gaps)},
  };
  return jsonText(report, 2) + "\n";
}

}  // namespace cuwhy
