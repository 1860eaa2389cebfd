// The Python frames in a text, as CPython, IPython and Rich print them.
#pragma once

#include "read/frame.h"
#include "read/passage.h"

namespace cuwhy {

// Of the last traceback in the text.
Stack readTraceback(const Passage& text);

}  // namespace cuwhy
