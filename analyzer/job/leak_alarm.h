// Warns of a leak while the job can still be stopped. It is a process of its own, at the lowest
// priority, so that it delays neither the job nor the helper that keeps the dump safe.
#pragma once

#include "job/helper.h"

namespace cuwhy {

// It ends with the calling process, or once it has warned.
void startLeakAlarm(const RunFiles& files, const LauncherRecord& record);

// Whether any of the run's launchers has warned of that kind already.
bool hasWarned(const Dump& dump, const std::string& kind);

}  // namespace cuwhy
