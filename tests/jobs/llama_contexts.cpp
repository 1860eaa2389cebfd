// Opens and closes two contexts of one model. Usage: llama_contexts MODEL
//
// Each line that it prints has the time, and the bytes of the living buffers, as llama.cpp's log
// gave them. The tests compile it against llama.cpp's own header.
#include <llama.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace {

double loggedMebibytes = 0;

void readLog(ggml_log_level /*level*/, const char* text, void* /*unused*/) {
  const char* size = std::strstr(text, "buffer size =");
  if (size != nullptr && std::strstr(text, "CUDA0") != nullptr)
    loggedMebibytes += std::strtod(std::strchr(size, '=') + 1, nullptr);
}

void show() {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  std::printf("counter %f %.0f\n", now.count(), loggedMebibytes * (1 << 20));
}

// With the size of its buffers.
std::pair<llama_context*, double> open(llama_model* model, unsigned tokens) {
  const double before = loggedMebibytes;
  llama_context_params settings = llama_context_default_params();
  settings.n_ctx = tokens;
  llama_context* context = llama_init_from_model(model, settings);
  show();
  return {context, loggedMebibytes - before};
}

}  // namespace

int main(int /*count*/, char** arguments) {
  llama_log_set(readLog, nullptr);
  llama_backend_init();
  llama_model_params settings = llama_model_default_params();
  settings.n_gpu_layers = 99;
  llama_model* model = llama_model_load_from_file(arguments[1], settings);
  show();
  for (const auto& [context, mebibytes] : {open(model, 1024), open(model, 8192)}) {
    llama_free(context);
    loggedMebibytes -= mebibytes;
    show();
  }
  llama_model_free(model);
  loggedMebibytes = 0;
  show();
}
