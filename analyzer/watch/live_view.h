// What `cuwhy watch` shows of a running job at one moment.
#pragma once

#include "replay/live_run.h"
#include "report/terminal.h"

namespace cuwhy {

// The sections that matter most come first, since a small terminal cuts the rest.
Document liveView(LiveRun& run, const TerminalStyle& style);

// For a file or a pipe: one line, then each warning.
Texts liveLines(LiveRun& run);

}  // namespace cuwhy
