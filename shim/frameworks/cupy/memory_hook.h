// CuPy's pool reports to the MemoryHooks of the calling thread. It first asks whether that thread
// has any, and cuwhy answers that question, so it can give one to every thread.
#pragma once

namespace cuwhy::cupy {

// Python is about to initialise that extension module, and this thread has the GIL.
void beforeImport(const void* handle) noexcept;

}  // namespace cuwhy::cupy
