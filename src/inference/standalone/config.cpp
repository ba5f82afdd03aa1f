#include "paddle/paddle_analysis_config.h"
#include "sampan/error.h"
#include "sampan/model_source.h"

namespace paddle_infer {

void Config::SetModel(const std::string& model) {
  model_dir_ = model;
  prog_file_.clear();
  params_file_.clear();
  buffers_ = nullptr;
}

void Config::SetModel(const std::string& prog_file, const std::string& params_file) {
  const sampan::ModelSource source = sampan::find_model(prog_file, params_file);
  SetProgFile(source.program_path);
  SetParamsFile(source.weights_path);
}

void Config::SetProgFile(const std::string& path) {
  prog_file_ = path;
  buffers_ = nullptr;
}

void Config::SetModelBuffer(const char* prog_buffer, size_t prog_size, const char* params_buffer, size_t params_size) {
  sampan::check((prog_buffer != nullptr || prog_size == 0) && (params_buffer != nullptr || params_size == 0),
                "Config.SetModelBuffer", "a buffer is null");
  SetModel("");
  buffers_ = std::make_shared<Buffers>(
      Buffers{{prog_buffer, prog_buffer + prog_size}, {params_buffer, params_buffer + params_size}});
}

void Config::SetCpuMathLibraryNumThreads(int count) {
  sampan::check(count >= 0, "Config.SetCpuMathLibraryNumThreads", "the count is ", count, "; it must not be negative");
  threads_ = std::max(count, 1);
}

std::string Config::Summary() const {
  const std::string& program = prog_file_.empty() ? model_dir_ : prog_file_;
  return sampan::text("model_file: ", buffers_ ? "in memory" : program,
                      "\nparams_file: ", buffers_ ? "in memory" : params_file_,
                      "\ncpu_math_thread: ", threads_ > 0 ? sampan::text(threads_) : "all", "\n");
}

void Config::refuse(const char* call, const char* what) {
  fail(sampan::ErrorKind::kNotImplemented, sampan::text("Config.", call), what,
       " is not supported; models run on the CPU in their own dtypes");
}

}  // namespace paddle_infer
