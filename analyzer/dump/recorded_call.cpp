#include "dump/recorded_call.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "common/secrets.h"
#include "dump/constants.h"

namespace cuwhy {

std::string Argument::text() const {
  if (!word) return "?";
  if (type == "pointer") return fmt::format("{:#x}", *word);
  if (type == "unsigned") return std::to_string(*word);
  if (type == "real") return fmt::format("{}", std::bit_cast<double>(*word));
  if (type == "dim3") {
    return fmt::format("{}x{}x{}", *word >> 32, *word >> 16 & 0xffff, *word & 0xffff);
  }
  const char* constant = constantName(type, static_cast<int>(*word));
  return constant != nullptr ? constant : std::to_string(static_cast<int64_t>(*word));
}

std::string CallResult::statusName() const { return cuwhy::statusName(api, status); }

std::string RecordedCall::argumentsText() const {
  std::string list;
  for (const Argument& argument : arguments) {
    if (argument.word) list += (list.empty() ? "" : ", ") + argument.name + "=" + argument.text();
  }
  return list;
}

const Argument* RecordedCall::find(std::string_view argumentName) const {
  const auto found = std::ranges::find(arguments, argumentName, &Argument::name);
  return found != arguments.end() ? &*found : nullptr;
}

std::optional<int64_t> RecordedCall::integer(std::string_view argumentName) const {
  const Argument* argument = find(argumentName);
  if (argument == nullptr || !argument->word) return std::nullopt;
  return static_cast<int64_t>(*argument->word);
}

RecordedCall decodeTensor(const format::BlockBegin& block, const Definitions& definitions) {
  return {{"tensorAlloc", format::Api::Framework, 0, block.header.time, block.device},
          block.header.thread,
          0,
          block.origin,
          {{"ptr", "pointer", block.name}, {"size", "unsigned", block.bytes}},
          definitions.shape(block.shape),
          definitions.labelOf(block.shape)};
}

RecordedCall decodeCall(const CallEvent& event, const Definitions& definitions) {
  static const CallDefinition kLost{"(unknown call)"};
  const CallDefinition* found = event.definitionIn(definitions);
  const CallDefinition& definition = found != nullptr ? *found : kLost;
  RecordedCall call{
      {definition.name, definition.api, event.status, event.header.time, event.device},
      event.header.thread,
      event.depth,
      event.origin};

  auto tail = event.tail;
  for (size_t i = 0; i < event.argumentCount && tail.size() >= 8; ++i, tail.remove_prefix(8)) {
    if (i >= std::min(definition.parameters.size(), format::kMaxArguments)) continue;
    if (definition.parameters[i].type == "shape") {
      call.shape = definitions.shape(format::load<uint64_t>(tail));
      call.label = definitions.labelOf(format::load<uint64_t>(tail));
      continue;
    }
    const bool isKnown = (event.unknownArguments >> i & 1) == 0;
    call.arguments.push_back(
        {definition.parameters[i].name, definition.parameters[i].type,
         isKnown ? std::optional(format::load<uint64_t>(tail)) : std::nullopt});
  }
  if (call.status != 0 && tail.size() >= sizeof call.detail) {
    call.detail = format::load<format::FailureDetail>(tail);
    const auto texts = format::splitTexts(tail.substr(sizeof call.detail), 1);
    call.driverLog = maskSecrets(texts[0]);
    call.contextStatus = static_cast<int>(event.note);
    call.lastKernels.assign(texts.begin() + 1, texts.end());
  }
  return call;
}

}  // namespace cuwhy
