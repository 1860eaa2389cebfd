#include "dump/symbols.h"

#include "base/json.h"
#include "common/file.h"
#include "common/secrets.h"
#include "dump/debug_info.h"
#include "dump/ownership.h"

namespace cuwhy {
namespace {

constexpr size_t kLongestFunction = 400;

std::string keyOf(const Module& module) { return module.buildId + " " + module.path; }

}  // namespace

Symbols::Symbols(const Dump& dump) {
  for (const std::string& path : dump.symbolFiles) {
    try {
      load(path);
    } catch (const Json::exception&) {
      // What it held is looked up again.
      damage_.push_back(describeDamage(baseName(path)));
    }
  }
}

void Symbols::load(const std::string& path) {
  const Json json = Json::parse(readFile(path));
  for (const Json& entry : json.at("addresses")) {
    std::vector<Frame> frames;
    for (const Json& frame : entry.at(2)) frames.push_back({frame.at(0), frame.at(1), frame.at(2)});
    frames_[entry.at(0)][entry.at(1)] = std::move(frames);
  }
  for (const Json& entry : json.at("lines")) {
    // The release that wrote the dump may have masked less.
    sources_.lines[entry.at(0)][entry.at(1)] =
        maskSecrets(entry.at(2).get<std::string>(), TextKind::Source);
  }
  sources_.changed.merge(json.value("changed", std::set<std::string>()));
}

bool Symbols::save(const std::string& path) const {
  Json addresses = Json::array();
  for (const auto& [module, byOffset] : frames_) {
    for (const auto& [offset, frames] : byOffset) {
      Json list = Json::array();
      for (const Frame& frame : frames) list.push_back({frame.function, frame.file, frame.line});
      addresses.push_back({module, offset, list});
    }
  }
  Json lines = Json::array();
  for (const auto& [file, byLine] : sources_.lines) {
    for (const auto& [line, text] : byLine) lines.push_back({file, line, text});
  }
  return replaceFile(
      path,
      jsonText({{"addresses", addresses}, {"lines", lines}, {"changed", sources_.changed}}) + "\n");
}

void Symbols::learn(const Definitions& definitions) {
  for (const auto& [key, frame] : definitions.pythonFrames) frameOf(frame);
  std::map<const Module*, std::set<uint64_t>> wanted;
  for (const auto& [id, stack] : definitions.nativeStacks) {
    for (const auto& [module, offset] : stack) {
      if (module) wanted[module.get()].insert(offset);
    }
  }
  for (auto& [module, offsets] : wanted) {
    const auto& known = frames_[keyOf(*module)];
    std::erase_if(offsets, [&](uint64_t offset) { return known.contains(offset); });
    if (offsets.empty()) continue;
    auto found = lookUpAddresses(*module, offsets);
    for (const uint64_t offset : offsets) {
      std::vector<Frame>& frames = frames_[keyOf(*module)][offset] = std::move(found[offset]);
      if (frames.empty()) frames.emplace_back();
      for (Frame& frame : frames) {
        frame.function.resize(std::min(frame.function.size(), kLongestFunction));
        if (isUsersNativeCode(*module, frame))
          sources_.line(frame.file, frame.line, definitions.loadTime, module->path);
      }
    }
  }
}

Stack Symbols::stackOf(const Definitions& definitions, const format::Origin& origin) {
  std::vector<SharedFrame> stack;
  if (const auto native = definitions.nativeStacks.find(origin.nativeStack);
      native != definitions.nativeStacks.end()) {
    for (const CodeAddress& address : native->second) {
      // The Python frames say what the interpreter's own would only hint at.
      const std::string_view object = address.module ? baseName(address.module->path) : "";
      if (origin.pythonStack != 0 &&
          (object.starts_with("python") || object.starts_with("libpython")))
        break;
      for (const SharedFrame& frame : framesAt(address, definitions)) stack.push_back(frame);
    }
  }
  for (const PythonFrame* frame : definitions.pythonStack(origin.pythonStack))
    stack.push_back(sharedFrameOf(*frame));
  if (origin.node != 0) {
    const std::string name = definitions.nodeName(origin.node);
    SharedFrame& node = nodeFrames_[name];
    if (!node)
      node = std::make_shared<const Frame>(Frame{.function = name, .isAutogradNode = true});
    stack.push_back(node);
  }
  for (const PythonFrame* frame : definitions.pythonStack(origin.forwardStack))
    stack.push_back(sharedFrameOf(*frame));
  return {Stack::Iterator{stack.data()}, Stack::Iterator{stack.data() + stack.size()}};
}

const SharedFrame& Symbols::sharedFrameOf(const PythonFrame& frame) {
  const auto key = std::tie(frame.line, frame.function, frame.file);
  if (const auto found = pythonFrames_.find(key); found != pythonFrames_.end())
    return found->second;
  return pythonFrames_[key] = std::make_shared<const Frame>(
             Frame{.function = frame.function,
                   .file = frame.file,
                   .line = frame.line,
                   .source = isPlumbing(frame.file) || !frame.cellFile.empty()
                                 ? frame.source
                                 : sources_.line(frame.file, frame.line, frame.loadTime),
                   .isUsers = isUsersPythonFile(frame.file),
                   .isPython = true});
}

const std::vector<SharedFrame>& Symbols::framesAt(const CodeAddress& address,
                                                  const Definitions& definitions) {
  const auto& [module, offset] = address;
  std::vector<SharedFrame>& shared = nativeFrames_[{module, offset}];
  if (!shared.empty()) return shared;
  if (!module) return shared = {std::make_shared<const Frame>()};
  if (!frames_[keyOf(*module)].contains(offset)) learn(definitions);
  for (Frame frame : frames_[keyOf(*module)][offset]) {
    frame.object = module->path;
    frame.isUsers = isUsersNativeCode(*module, frame);
    if (frame.isUsers)
      frame.source = sources_.line(frame.file, frame.line, definitions.loadTime, module->path);
    shared.push_back(std::make_shared<const Frame>(std::move(frame)));
  }
  return shared;
}

}  // namespace cuwhy
