// The frameworks that cuwhy knows. A new one is a file here, and a row in frameworks.def.
#pragma once

#include <span>

#include "facts/facts.h"
#include "facts/framework.h"

namespace cuwhy {

#define FRAMEWORK(name) extern const Framework name;
#include "frameworks/frameworks.def"

std::span<const Framework* const> frameworks();

// The general table of messages with every framework's rows.
const Messages& allMessages();

// Whose pool and tensors the facts show. PyTorch, if nothing says.
const Framework& poolOwner(const Facts& facts);

// Whether a frame lies in the Python package or the native library of that name.
bool isInPackage(const Stack& stack, const std::string& package);

// The framework that this stack lies in, if it is one that takes a block up front. May be null.
const Framework* upFrontFrameworkIn(const Stack& stack);

// The framework that took a block at this stack, and what for. Both are null if none says.
std::pair<const Framework*, const BlockSign*> purposeOfBlock(const Stack& stack);

// The framework of a recorded tensor. One that a later cuwhy recorded is called "the framework".
const Framework& ownerOfTensor(const Definitions& definitions, const format::Origin& origin);

// The framework whose pool library made this call to the driver itself. May be null.
const Framework* callerOfDriver(const Definitions& definitions, const format::Origin& origin);

// Whether a process has the tensors of that framework's pool. PyTorch's needs no record to say so.
bool hasRecordedPool(const Definitions& definitions, const Framework& framework);

// The framework whose allocator made this call to the driver, if that pool's tensors are recorded.
const Framework* poolFilledBy(const Definitions& definitions, const format::Origin& origin);
inline bool isFromTensorPool(const Definitions& definitions, const format::Origin& origin) {
  return poolFilledBy(definitions, origin) != nullptr;
}

// May be null.
const Framework* frameworkOfPackage(const std::string& package);

// The bytes of state that a model's optimizer keeps. Empty for an optimizer that we do not know.
Bytes stateBytesOf(const Model& model);
bool hasOption(const Model& model, const char* option);

// Whether the optimizer's step takes as much again as the trained parameters, for a moment.
bool stepTakesScratch(const Model& model, const Facts& facts);

// The framework that has code of that kind in this frame, or on this stack. May be null.
const Framework* frameworkThat(Code code, std::string_view file, std::string_view function);
const Framework* frameworkThat(Code code, const Stack& stack);
inline bool isIn(Code code, const Stack& stack) { return frameworkThat(code, stack) != nullptr; }
bool hasHolderIn(Code code, const Facts& facts);

// Whether a leaking line lies in a function of that name.
bool leaksIn(std::string_view function, const Facts& facts);

// It may be in a framework with gradients on, and no frame is known to turn them off.
bool mayHaveGradientsOn(const Facts& facts);

// Gives the frame to each framework that knows roles.
void addRole(const PythonFrame& frame, CodeRole& role);

// For a framework's file: the setting that stops it from taking a block up front.
Fix growOnDemand(const Framework& framework, const char* variable, const char* value);

// Likewise: Remedy::EmptyContainer, with the code that copies a tensor to the host.
Fix emptyContainer(const Text& variable, const char* toHost);

// Empty for null, and if the framework has no way to do that.
std::optional<Fix> fixFor(const Framework* framework, Remedy remedy, const Facts& facts,
                          const RemedyDetails& details = {});

// The first of all that has a way to do that, in use or not. May be null.
const Framework* frameworkWith(Remedy remedy, const Facts& facts);

// Those on the failure's stack, and those that its message or its log shows.
std::vector<const Framework*> frameworksInUse(const Facts& facts);

// One of them is an engine that cannot train, and has settings of its own for its memory.
bool onlyInfers(const Facts& facts);

// From the first of them that has a way to do that.
std::optional<Fix> fixFor(Remedy remedy, const Facts& facts, const RemedyDetails& details = {});
// The same, or else from the owner of the pool.
std::optional<Fix> fixForPool(Remedy remedy, const Facts& facts, const RemedyDetails& details = {});
// From those in use, or if none shows from the owner of the pool; or else these words, which suit
// any.
Fix fixOr(const Text& otherwise, Remedy remedy, const Facts& facts,
          const RemedyDetails& details = {});

// The framework whose own kernels that library holds. May be null.
const Framework* frameworkOfLibrary(const Module& module);

// Of the failure, or else of the exception. Empty with neither.
const Stack& stackOfError(const Facts& facts);

}  // namespace cuwhy
