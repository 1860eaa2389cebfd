// What a process's definition records have said so far.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "common/format/stream.h"
#include "common/size.h"

namespace cuwhy {

struct Module {
  std::string path;
  std::string soname;
  std::string buildId;
  uint64_t bias = 0;
  uint64_t end = 0;
  std::string openedAs;  // before links were resolved; empty in older dumps
};

// A return address, as an offset that means the same in every process that loads the module.
struct CodeAddress {
  std::shared_ptr<const Module> module;  // null for generated code
  uint64_t offset = 0;
};

struct Library {
  std::string name;
  std::string version;
  std::string path;
  auto operator<=>(const Library&) const = default;
};

struct Gpu {
  std::string name;
  std::string uuid;
  std::string busId;
  uint64_t totalBytes = format::kUnknown;
  int major = 0;
  int minor = 0;
  uint64_t pageBytes = kUsualPageBytes;
};

struct Parameter {
  std::string name;
  std::string type;
};

struct CallDefinition {
  std::string name;
  format::Api api = format::Api::Driver;
  std::vector<Parameter> parameters;
};

struct PythonFrame {
  std::string file;
  int line = 0;
  std::string function;
  uint64_t module = 0;  // the address of the module or layer that it calls, if it does
  std::string moduleClass;
  uint64_t loadTime = 0;  // of its program; a file that has changed since may have other lines
  // Of a notebook's cell: `file` is then its title.
  std::string cellFile;
  std::string source;
};

// A frame, and the id of the stack around it. Stacks share their frames: there may be very many.
struct PythonStack {
  const PythonFrame* frame = nullptr;
  uint32_t caller = 0;
};

struct TensorShape {
  std::vector<int64_t> sizes;
  std::string dtype;  // empty if unknown

  // "float32[32, 512]"
  std::string text() const;
  // If it is dense. Empty if the type is unknown.
  std::optional<uint64_t> bytes() const;
  // Whether `count` of these take that many bytes, but for an allocator's rounding. True if the
  // type's size is unknown.
  bool fills(uint64_t total, uint64_t count = 1) const;
  auto operator<=>(const TensorShape&) const = default;
};

// Alike for a weight and its gradient, which is often made transposed.
std::vector<int64_t> sortedSizes(const std::optional<TensorShape>& shape);

struct RecordedException {
  std::string type;
  std::string message;
  std::string causes;  // a line for each exception that led to it
  std::vector<PythonFrame> frames;
  uint64_t time = 0;
};

struct Cap {
  uint64_t bytes = 0;
  bool onlyWarns = false;
  std::string group;
};

struct Definitions {
  Definitions() = default;
  // It cannot be copied: its stacks point to its frames.
  Definitions(Definitions&&) = default;
  Definitions& operator=(Definitions&&) = default;

  // Ignores every other record.
  void add(const format::RecordView& record);

  // Innermost first.
  std::vector<const PythonFrame*> pythonStack(uint32_t id) const;
  // The part of that stack from the call of its outermost module outwards; empty if it calls none.
  PythonStack modelCall(uint32_t id) const;
  std::optional<TensorShape> shape(uint64_t id) const;
  // What the framework calls a block of that shape; empty if nothing.
  std::string labelOf(uint64_t shapeId) const;
  std::string nodeName(uint32_t id) const;
  // Empty if it is not known.
  std::string uuidOf(int device) const;

  uint64_t loadTime = 0;
  std::string program;
  std::map<std::string, std::string> environment;
  std::map<uint64_t, std::shared_ptr<const Module>> modules;  // by where each begins
  std::vector<std::shared_ptr<const Module>> everyModule;     // the unloaded ones too
  std::vector<Library> libraries;
  std::map<int, Gpu> gpus;
  std::map<int, Cap> caps;
  std::vector<format::CapCrossing> crossings;
  std::unordered_map<uint32_t, CallDefinition> calls;
  std::unordered_map<uint32_t, std::vector<CodeAddress>> nativeStacks;

  std::unordered_map<uint32_t, std::string> textsById;
  // By file, function, module's class, line, module and load time.
  std::map<std::tuple<std::string, std::string, std::string, int, uint64_t, uint64_t>, PythonFrame>
      pythonFrames;
  std::unordered_map<uint64_t, TensorShape> shapes;
  std::unordered_map<uint64_t, std::string> labels;  // by the id of a shape
  std::map<uint32_t, std::string> pools;             // their frameworks' names, but for PyTorch's
  std::unordered_map<uint32_t, std::string> nodes;
  std::map<std::string, std::string> layersOff;  // with why
  std::optional<RecordedException> exception;
  std::string workerRank;  // these two are empty unless the interpreter told them
  std::string workerName;

 private:
  void addFrameworkDefinition(const format::RecordView& record);
  void addModule(const format::RecordView& record);
  void addNativeStack(const format::RecordView& record);
  void addShortStack(const format::RecordView& record);
  void addShape(const format::RecordView& record);
  void addCell(const format::RecordView& record);
  void placeInCell(PythonFrame& frame) const;
  const PythonFrame* shareFrame(PythonFrame frame);

  std::unordered_map<uint32_t, PythonStack> pythonStacks_;
  // A short stack's outer frames get ids that the shim never gives out.
  uint32_t lastOuterFrame_ = format::kLateBit / 2;
  std::set<uint32_t> sharedShapeIds_;
  std::map<std::string, std::pair<std::string, std::string>> cells_;  // title and text, by file
};

}  // namespace cuwhy
