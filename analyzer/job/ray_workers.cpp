#include "job/ray_workers.h"

#include "base/input_error.h"
#include "base/json.h"
#include "common/settings.h"

namespace cuwhy {

void passToRayWorkers(Variables& variables) {
  constexpr const char* kVariable = "RAY_JOB_CONFIG_JSON_ENV_VAR";
  const std::string present = environmentValue(kVariable);
  try {
    Json configuration = present.empty() ? Json::object() : Json::parse(present);
    for (const auto& [name, value] : variables)
      configuration["runtime_env"]["env_vars"][name] = value;
    variables[kVariable] = jsonText(configuration);
  } catch (const Json::exception&) {
    throw InputError(
        tr("--ray cannot add to {variable}, which is not a job's configuration", kVariable));
  }
}

}  // namespace cuwhy
