#include "frameworks/jax/plugin.h"

#include "common/format/dtypes.h"
#include "common/size.h"

namespace cuwhy::jax {

using pjrt::Handle;
using pjrt::Slot;

namespace {

// The pool's unit.
constexpr uint64_t kSmallestBlock = 256;

// These functions return nothing.
template <class Answer>
Answer askOfError(Slot slot, Handle error) {
  pjrt::Question<Answer> question{{sizeof question}, error};
  realFunction(slot)(&question);
  return question.answer;
}

std::string textOf(pjrt::List<char> text) {
  return text.items != nullptr ? std::string(text.items, text.count) : "";
}

}  // namespace

pjrt::Function realFunction(Slot slot) {
  const auto index = static_cast<size_t>(slot);
  const bool exists = sizeof *realTable + (index + 1) * sizeof(pjrt::Function) <= realTable->size;
  return exists ? reinterpret_cast<const pjrt::Function*>(realTable + 1)[index] : nullptr;
}

std::string messageOf(Handle error, bool destroys) {
  if (error == nullptr) return "";
  std::string message = textOf(askOfError<pjrt::List<char>>(Slot::ErrorMessage, error));
  if (destroys) askOfError<char>(Slot::DestroyError, error);
  return message;
}

std::string askText(Slot slot, Handle of) { return textOf(ask<pjrt::List<char>>(slot, of)); }

int32_t dtypeOf(uint32_t elementType) {
  static constexpr auto kDtypeOf = format::dtypeTable({"",
                                                       "bool",
                                                       "int8",
                                                       "int16",
                                                       "int32",
                                                       "int64",
                                                       "uint8",
                                                       "uint16",
                                                       "uint32",
                                                       "uint64",
                                                       "float16",
                                                       "float32",
                                                       "float64",
                                                       "bfloat16",
                                                       "complex64",
                                                       "complex128",
                                                       "float8_e5m2",
                                                       "float8_e4m3fn",
                                                       "",
                                                       "float8_e5m2fnuz",
                                                       "float8_e4m3fnuz"});
  return kDtypeOf(elementType);
}

Array describeBuffer(Handle buffer) {
  const auto sizes = ask<pjrt::List<int64_t>>(Slot::Dimensions, buffer);
  Array array{{sizes.items, sizes.items + sizes.count},
              dtypeOf(ask<uint32_t>(Slot::ElementType, buffer)),
              roundUp(ask<uint64_t>(Slot::BufferBytes, buffer), kSmallestBlock),
              ask<int>(Slot::HardwareId, ask<Handle>(Slot::DeviceOfBuffer, buffer))};
  if (askText(Slot::MemoryKind, ask<Handle>(Slot::MemoryOfBuffer, buffer)).ends_with("host"))
    array.bytes = 0;
  return array;
}

std::string errorIn(Handle buffer) {
  const auto* event = ask<Handle>(Slot::ReadyEvent, buffer);
  if (event == nullptr) return "";
  pjrt::Question<char> question{{sizeof question}, event};
  std::string message = ask<bool>(Slot::IsEventReady, event)
                            ? messageOf(realFunction(Slot::ErrorOfEvent)(&question))
                            : "";
  ask<char>(Slot::DestroyEvent, event);
  return message;
}

Executable describeExecutable(Handle loaded) {
  const auto* executable = ask<Handle>(Slot::ExecutableOfLoaded, loaded);
  const auto memory = ask<pjrt::CompiledMemory>(Slot::CompiledMemory, executable);
  const std::string name = askText(Slot::ExecutableName, executable);
  Executable described{name, "temporaries of " + name, ask<size_t>(Slot::OutputCount, executable),
                       roundUp(memory.temporaries, kSmallestBlock), memory.aliased};
  ask<char>(Slot::DestroyExecutable, executable);
  return described;
}

}  // namespace cuwhy::jax
