// Records what each of the plugin's calls has made, given up or been refused.
#pragma once

#include "frameworks/jax/pjrt.h"

namespace cuwhy::jax {

// These wrap the real functions.
pjrt::Handle execute(void* arguments);
pjrt::Handle compile(void* arguments);
pjrt::Handle destroyExecutable(void* arguments);
pjrt::Handle isBufferDeleted(void* arguments);

// For a function that writes a new buffer into that word of its arguments.
pjrt::Handle makeBuffer(pjrt::Slot slot, void* arguments, size_t word);
pjrt::Handle dropBuffer(pjrt::Slot slot, void* arguments);

}  // namespace cuwhy::jax
