// Ray's workers are children of its own daemons. Its driver reads a runtime environment from a
// variable, as `ray job submit` sets it, and Ray gives that to each of the job's workers.
#pragma once

#include "job/job_environment.h"

namespace cuwhy {

// Adds that variable, with all the others in it. Throws InputError if its present value is no JSON.
void passToRayWorkers(Variables& variables);

}  // namespace cuwhy
