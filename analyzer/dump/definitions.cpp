#include "dump/definitions.h"

#include <algorithm>
#include <sstream>

#include "common/format/dtypes.h"
#include "dump/debug_info.h"
#include "dump/source_files.h"

namespace cuwhy {
namespace {

using format::RecordType;
using format::splitTexts;

std::pair<std::string, std::string> splitAt(const std::string& text, char separator) {
  const size_t position = text.find(separator);
  return {text.substr(0, position), position == std::string::npos ? "" : text.substr(position + 1)};
}

TensorShape readShape(const format::RecordView& record) {
  const auto fixed = record.as<format::Shape>();
  const format::Dtype* dtype = format::findDtype(fixed.dtype);
  TensorShape shape{{}, dtype != nullptr ? dtype->name : ""};
  for (auto tail = record.tailAfter<format::Shape>();
       tail.size() >= 8 && shape.sizes.size() < fixed.rank; tail.remove_prefix(8)) {
    shape.sizes.push_back(format::load<int64_t>(tail));
  }
  return shape;
}

// As PyTorch prints it, without namespaces; CppNode<Mine> is Mine.
std::string nodeClass(const std::string& mangled) {
  std::string name = demangle("_Z" + mangled);
  name.erase(name.find_last_not_of("> ") + 1);
  return name.substr(name.find_last_of(":<") + 1);
}

}  // namespace

[[gnu::noinline]] void Definitions::add(const format::RecordView& record) {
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
      // What an embedded runtime's version is at least becomes clearer with each of its lookups.
      std::erase_if(libraries, [&](const Library& known) {
        return known.name == texts[0] && known.path == texts[2];
      });
      libraries.push_back({texts[0], texts[1], texts[2]});
      break;
    }
    case RecordType::Device: {
      const auto device = record.as<format::Device>();
      const auto texts = splitTexts(record.tailAfter<format::Device>(), 4);
      const uint64_t page = std::strtoull(texts[3].c_str(), nullptr, 10);
      gpus[device.ordinal] = {texts[0],
                              texts[1],
                              texts[2],
                              device.totalBytes,
                              device.major,
                              device.minor,
                              isPageSize(page) ? page : kUsualPageBytes};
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
    case RecordType::Cap: {
      const auto cap = record.as<format::Cap>();
      caps[cap.device] = {cap.bytes, cap.onlyWarns != 0,
                          splitTexts(record.tailAfter<format::Cap>(), 1)[0]};
      break;
    }
    case RecordType::CapCrossing:
      crossings.push_back(record.as<format::CapCrossing>());
      break;
    case RecordType::NativeStack:
      addNativeStack(record);
      break;
    default:
      addFrameworkDefinition(record);
  }
}

void Definitions::addFrameworkDefinition(const format::RecordView& record) {
  const RecordType type = record.header.type;
  if (type == RecordType::Text) {
    textsById[record.as<format::Text>().id] = splitTexts(record.tailAfter<format::Text>(), 1)[0];
  } else if (type == RecordType::PythonFrame) {
    const auto frame = record.as<format::PythonFrame>();
    // A caller is always defined first, which also rules out a loop in a damaged dump.
    pythonStacks_.try_emplace(
        frame.id,
        PythonStack{
            shareFrame({textsById[frame.file], std::max(frame.line, 0), textsById[frame.function],
                        frame.module, textsById[frame.moduleClass], loadTime}),
            frame.caller < std::min(frame.id, format::kLateBit / 2) ? frame.caller : 0});
  } else if (type == RecordType::Cell) {
    addCell(record);
  } else if (type == RecordType::Identity) {
    const auto parts = splitTexts(record.tailAfter<format::Identity>(), 2);
    if (!parts[0].empty()) workerRank = parts[0];
    if (!parts[1].empty()) workerName = parts[1];
  } else if (type == RecordType::ShortStack) {
    addShortStack(record);
  } else if (type == RecordType::Shape) {
    addShape(record);
  } else if (type == RecordType::TensorPool) {
    pools[record.as<format::TensorPool>().id] =
        splitTexts(record.tailAfter<format::TensorPool>(), 1)[0];
  } else if (type == RecordType::AutogradNode) {
    nodes[record.as<format::AutogradNode>().id] =
        nodeClass(splitTexts(record.tailAfter<format::AutogradNode>(), 1)[0]);
  } else if (type == RecordType::LayerOff) {
    const auto parts = splitTexts(record.tailAfter<format::LayerOff>(), 2);
    layersOff[parts[0]] = parts[1];
  } else if (type == RecordType::Exception) {
    const auto parts = splitTexts(record.tailAfter<format::Exception>(), 3);
    exception = {parts[0], parts[1], parts[2], {}, record.header.time};
    for (size_t i = 3; i + 2 < parts.size(); i += 3) {
      exception->frames.push_back({parts[i],
                                   static_cast<int>(std::strtol(parts[i + 1].c_str(), nullptr, 10)),
                                   parts[i + 2], 0, "", loadTime});
    }
  }
}

// A cell that is run again has the same file, and a new number.
void Definitions::addCell(const format::RecordView& record) {
  const auto texts = splitTexts(record.tailAfter<format::Cell>(), 3);
  cells_[texts[0]] = {texts[1], texts[2]};
  for (auto& [key, frame] : pythonFrames) {
    if (frame.file == texts[0] || frame.cellFile == texts[0]) placeInCell(frame);
  }
}

void Definitions::placeInCell(PythonFrame& frame) const {
  const auto cell = cells_.find(frame.cellFile.empty() ? frame.file : frame.cellFile);
  if (cell == cells_.end()) return;
  frame.cellFile = cell->first;
  frame.file = cell->second.first;
  frame.source = quoteLine(std::istringstream(cell->second.second), frame.line);
}

const PythonFrame* Definitions::shareFrame(PythonFrame frame) {
  const auto [found, isNew] = pythonFrames.try_emplace(
      {frame.file, frame.function, frame.moduleClass, frame.line, frame.module, frame.loadTime});
  if (isNew) placeInCell(found->second = std::move(frame));
  return &found->second;
}

void Definitions::addShortStack(const format::RecordView& record) {
  constexpr size_t kTexts = 5;
  const uint32_t id = record.as<format::ShortStack>().id;
  if (!format::isLateId(id) || pythonStacks_.contains(id)) return;
  const auto texts = splitTexts(record.tailAfter<format::ShortStack>());
  uint32_t caller = 0;
  for (size_t frames = texts.size() / kTexts; frames-- != 0;) {
    const std::string* text = &texts[frames * kTexts];
    const uint32_t own = frames == 0 ? id : ++lastOuterFrame_;
    const auto line = static_cast<int>(std::strtol(text[3].c_str(), nullptr, 10));
    pythonStacks_[own] = {
        shareFrame({text[0], std::max(line, 0), text[1],
                    std::strtoull(text[4].c_str(), nullptr, 10), text[2], loadTime}),
        caller};
    caller = own;
  }
}

// A late id is a hash. Where two shapes have the same one, neither is given.
void Definitions::addShape(const format::RecordView& record) {
  const auto fixed = record.as<format::Shape>();
  const uint32_t id = fixed.id;
  if (sharedShapeIds_.contains(id)) return;
  TensorShape shape = readShape(record);
  const auto texts =
      splitTexts(record.tailAfter<format::Shape>().substr(8 * shape.sizes.size()), 2);
  if (shape.dtype.empty()) shape.dtype = texts[1];
  const bool hasSameLabel =
      texts[0].empty() || labels.try_emplace(id, texts[0]).first->second == texts[0];
  if (hasSameLabel &&
      (fixed.hasOnlyLabel != 0 || shapes.try_emplace(id, shape).first->second == shape))
    return;
  shapes.erase(id);
  labels.erase(id);
  sharedShapeIds_.insert(id);
}

std::string Definitions::labelOf(uint64_t shapeId) const {
  const auto found = labels.find(shapeId);
  return found != labels.end() ? found->second : "";
}

std::vector<const PythonFrame*> Definitions::pythonStack(uint32_t id) const {
  std::vector<const PythonFrame*> stack;
  for (auto found = pythonStacks_.find(id); id != 0 && found != pythonStacks_.end();
       found = pythonStacks_.find(id)) {
    stack.push_back(found->second.frame);
    id = found->second.caller;
  }
  return stack;
}

PythonStack Definitions::modelCall(uint32_t id) const {
  PythonStack outermost;
  for (const PythonFrame* frame : pythonStack(id)) {
    id = pythonStacks_.at(id).caller;
    if (frame->module != 0) outermost = {frame, id};
  }
  return outermost;
}

std::optional<TensorShape> Definitions::shape(uint64_t id) const {
  const auto found = shapes.find(id);
  return found != shapes.end() ? std::optional(found->second) : std::nullopt;
}

std::string Definitions::nodeName(uint32_t id) const {
  const auto found = nodes.find(id);
  return found != nodes.end() ? found->second : "";
}

std::string Definitions::uuidOf(int device) const {
  const auto found = gpus.find(device);
  return found != gpus.end() ? found->second.uuid : "";
}

std::string TensorShape::text() const {
  std::string list;
  for (const int64_t size : sizes) list += (list.empty() ? "" : ", ") + std::to_string(size);
  return dtype + "[" + list + "]";
}

std::optional<uint64_t> TensorShape::bytes() const {
  const auto* type = std::ranges::find(format::kDtypes, dtype, &format::Dtype::name);
  if (type == format::kDtypes.end()) return std::nullopt;
  uint64_t product = type->bytes;
  for (const int64_t size : sizes) {
    if (__builtin_mul_overflow(product, size, &product)) return std::nullopt;
  }
  return product;
}

bool TensorShape::fills(uint64_t total, uint64_t count) const {
  const auto dense = bytes();
  if (!dense || count == 0)
    return std::ranges::count(format::kDtypes, dtype, &format::Dtype::name) == 0;
  // PyTorch rounds up to 512 bytes, and does not split 1 MiB or less off a large block.
  const uint64_t slack = *dense > kMiB ? kMiB + 512 : 512;
  // Others round up to a page.
  if (total / count == roundUp(*dense, 4 * kKiB)) return true;
  return total / count >= *dense && total / count - *dense <= slack;
}

std::vector<int64_t> sortedSizes(const std::optional<TensorShape>& shape) {
  auto sizes = shape ? shape->sizes : std::vector<int64_t>{-1};
  std::erase(sizes, 1);
  std::ranges::sort(sizes);
  return sizes;
}

void Definitions::addModule(const format::RecordView& record) {
  const auto range = record.as<format::Module>();
  const auto texts = splitTexts(record.tailAfter<format::Module>(), 4);
  if (range.begin >= range.end) return;
  // Whatever lay in its range has been unloaded.
  modules.erase(modules.lower_bound(range.begin), modules.lower_bound(range.end));
  everyModule.push_back(std::make_shared<Module>(
      Module{texts[0], texts[1], texts[2], range.bias, range.end, texts[3]}));
  modules[range.begin] = everyModule.back();
}

void Definitions::addNativeStack(const format::RecordView& record) {
  std::vector<CodeAddress> stack;
  for (auto tail = record.tailAfter<format::NativeStack>(); tail.size() >= 8;
       tail.remove_prefix(8)) {
    const auto address = format::load<uint64_t>(tail);
    const auto next = modules.upper_bound(address);
    const auto module = next != modules.begin() ? std::prev(next)->second : nullptr;
    if (module && address <= module->end) {
      stack.push_back({module, address - module->bias});
    } else {
      stack.push_back({nullptr, address});
    }
  }
  nativeStacks.try_emplace(record.as<format::NativeStack>().id, std::move(stack));
}

}  // namespace cuwhy
