// JAX asks a plugin for a table of its functions. The CUDA plugin's caller gets a copy, in which
// those that make or free an array are wrapped.
#pragma once

namespace cuwhy::jax {

// What to hand out for a plugin's GetPjrtApi.
void* wrapPlugin(void* getPluginsTable) noexcept;

}  // namespace cuwhy::jax
