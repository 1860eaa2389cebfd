#include "read/definitions.h"

namespace cuwhy {
namespace {

using format::RecordType;
using format::splitTexts;

std::pair<std::string, std::string> splitAt(const std::string& text, char separator) {
  const size_t position = text.find(separator);
  return {text.substr(0, position), position == std::string::npos ? "" : text.substr(position + 1)};
}

}  // namespace

void Definitions::add(const format::RecordView& record) {
  switch (record.header.type) {
    case RecordType::Process: {
      const auto texts = splitTexts(record.tailAfter<format::Process>(), 1);
      program = texts[0];
      for (size_t i = 1; i < texts.size(); ++i) environment.insert(splitAt(texts[i], '='));
      break;
    }
    case RecordType::Module:
      addModule(record);
      break;
    case RecordType::Library: {
      const auto texts = splitTexts(record.tailAfter<format::Library>(), 3);
      libraries.push_back({texts[0], texts[1], texts[2]});
      break;
    }
    case RecordType::Device: {
      const auto device = record.as<format::Device>();
      const auto texts = splitTexts(record.tailAfter<format::Device>(), 3);
      gpus[device.ordinal] = {texts[0],          texts[1],     texts[2],
                              device.totalBytes, device.major, device.minor};
      break;
    }
    case RecordType::CallDefinition: {
      const auto fixed = record.as<format::CallDefinition>();
      const auto texts = splitTexts(record.tailAfter<format::CallDefinition>(), 1);
      CallDefinition definition{texts[0], fixed.api};
      for (size_t i = 1; i < texts.size(); ++i) {
        auto [name, type] = splitAt(texts[i], ':');
        definition.parameters.push_back({std::move(name), std::move(type)});
      }
      calls.try_emplace(fixed.id, std::move(definition));
      break;
    }
    case RecordType::NativeStack:
      addNativeStack(record);
      break;
    default:
      break;
  }
}

void Definitions::addModule(const format::RecordView& record) {
  const auto range = record.as<format::Module>();
  const auto texts = splitTexts(record.tailAfter<format::Module>(), 3);
  if (range.begin >= range.end) return;
  // Whatever lay in its range has been unloaded.
  modules.erase(modules.lower_bound(range.begin), modules.lower_bound(range.end));
  everyModule.push_back(
      std::make_shared<Module>(Module{texts[0], texts[1], texts[2], range.bias, range.end}));
  modules[range.begin] = everyModule.back();
}

void Definitions::addNativeStack(const format::RecordView& record) {
  std::vector<CodeAddress> stack;
  for (auto tail = record.tailAfter<format::NativeStack>(); tail.size() >= 8;
       tail.remove_prefix(8)) {
    const auto address = format::load<uint64_t>(tail);
    auto found = modules.upper_bound(address);
    if (found != modules.begin() && address <= (--found)->second->end) {
      stack.push_back({found->second, address - found->second->bias});
    } else {
      stack.push_back({nullptr, address});
    }
  }
  nativeStacks.try_emplace(record.as<format::NativeStack>().id, std::move(stack));
}

}  // namespace cuwhy
