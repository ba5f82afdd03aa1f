#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "paddle_pass_builder.h"

namespace paddle_infer {

enum class PrecisionType { kFloat32, kInt8, kHalf, kBf16 };

// Which model a predictor runs, and how.
class Config {
 public:
  using Precision = PrecisionType;
  using Names = std::vector<std::string>;
  using NameSet = std::unordered_set<std::string>;
  using Shapes = std::map<std::string, std::vector<int>>;

  Config() = default;
  // A file, a prefix or a folder.
  explicit Config(const std::string& model) { SetModel(model); }
  // The program and its weights, or a folder and a prefix.
  explicit Config(const std::string& prog_file, const std::string& params_file) { SetModel(prog_file, params_file); }

  void SetModel(const std::string& model);
  void SetModel(const std::string& prog_file, const std::string& params_file);
  void SetProgFile(const std::string& path);
  void SetParamsFile(const std::string& path) { params_file_ = path; }
  // Copies the contents of the two files, in either format.
  void SetModelBuffer(const char* prog_buffer, size_t prog_size, const char* params_buffer, size_t params_size);
  const std::string& model_dir() const { return model_dir_; }
  const std::string& prog_file() const { return prog_file_; }
  const std::string& params_file() const { return params_file_; }
  bool model_from_memory() const { return buffers_ != nullptr; }

  // Limits the threads of each run. Without a limit, which reads as 0, a run may use the whole pool.
  void SetCpuMathLibraryNumThreads(int count);
  int cpu_math_library_num_threads() const { return threads_; }
  // Makes a predictor time its steps, and print the totals when it is destroyed.
  void EnableProfile() { profiles_ = true; }
  bool profile_enabled() const { return profiles_; }
  std::string Summary() const;

  // Hints for Paddle's engine. They change only what the matching queries return.
  void EnableONEDNN() { onednn_ = true; }
  void DisableONEDNN() { onednn_ = false; }
  bool onednn_enabled() const { return onednn_; }
  void EnableMKLDNN() { EnableONEDNN(); }
  void DisableMKLDNN() { DisableONEDNN(); }
  bool mkldnn_enabled() const { return onednn_enabled(); }
  void EnableOnednnBfloat16() { bfloat16_ = true; }
  bool onednn_bfloat16_enabled() const { return bfloat16_; }
  void EnableMkldnnBfloat16() { EnableOnednnBfloat16(); }
  bool mkldnn_bfloat16_enabled() const { return onednn_bfloat16_enabled(); }
  void EnableONNXRuntime() { onnxruntime_ = true; }
  void DisableONNXRuntime() { onnxruntime_ = false; }
  bool use_onnxruntime() const { return onnxruntime_; }
  void EnableOpenVINOEngine(Precision = Precision::kFloat32) { openvino_ = true; }
  bool openvino_engine_enabled() const { return openvino_; }
  void EnableCINN() { cinn_ = true; }
  bool cinn_enabled() const { return cinn_; }
  void EnableNewIR(bool x = true) { new_ir_ = x; }
  bool new_ir_enabled() const { return new_ir_; }
  void EnableNewExecutor(bool x = true) { new_executor_ = x; }
  bool new_executor_enabled() const { return new_executor_; }
  void SwitchIrOptim(int x = true) { ir_optim_ = x != 0; }
  bool ir_optim() const { return ir_optim_; }
  void EnableMemoryOptim(bool x = true) { memory_optim_ = x; }
  bool enable_memory_optim() const { return memory_optim_; }
  void SwitchUseFeedFetchOps(int x = true) { feed_fetch_ = x != 0; }
  bool use_feed_fetch_ops_enabled() const { return feed_fetch_; }
  void SwitchSpecifyInputNames(bool x = true) { input_names_ = x; }
  bool specify_input_name() const { return input_names_; }
  void DisableFCPadding() { fc_padding_ = false; }
  bool use_fc_padding() const { return fc_padding_; }
  void DisableGlogInfo() { quiet_ = true; }
  bool glog_info_disabled() const { return quiet_; }
  paddle::PassStrategy* pass_builder() const { return &passes_; }
  void DeletePass(const std::string& name) { passes_.DeletePass(name); }

  void DisableGpu() {}
  void SetOnednnCacheCapacity(int) {}
  void SetMkldnnCacheCapacity(int) {}
  void SetONEDNNOp(const NameSet&) {}
  void SetMKLDNNOp(const NameSet&) {}
  void SetBfloat16Op(const NameSet&) {}
  void DisableOnednnFcPasses() {}
  void DisableMkldnnFcPasses() {}
  void EnableORTOptimization() {}
  void EnableCustomPasses(const Names&, bool = false) {}
  void SetOptimizationLevel(int) {}
  void SetOptimCacheDir(const std::string&) {}
  void EnableSaveOptimModel(bool) {}
  void UseOptimizedModel(bool = true) {}
  void SwitchIrDebug(int = true, const Names& = {}) {}
  void EnableLowPrecisionIO(bool = true) {}
  void Exp_EnableMixedPrecisionOps(const NameSet&) {}
  void Exp_DisableMixedPrecisionOps(const NameSet&) {}

  // These throw, as models run on the CPU in their own dtypes.
  void EnableUseGpu(uint64_t, int = 0, Precision = Precision::kFloat32) { refuse("EnableUseGpu", "a GPU"); }
  void EnableTensorRtEngine(int64_t = 0, int = 1, int = 3, Precision = Precision::kFloat32, bool = false, bool = true,
                            bool = false) {
    refuse("EnableTensorRtEngine", "TensorRT");
  }
  void CollectShapeRangeInfo(const std::string&) { refuse("CollectShapeRangeInfo", "collecting shapes for TensorRT"); }
  void EnableXpu(int = 0, bool = false, bool = false, const std::string& = "", const std::string& = "int16",
                 bool = false, bool = false) {
    refuse("EnableXpu", "an XPU");
  }
  void EnableIpu(int = 1, int = 1, bool = false, int = 1) { refuse("EnableIpu", "an IPU"); }
  void EnableCustomDevice(const std::string&, int = 0, Precision = Precision::kFloat32) {
    refuse("EnableCustomDevice", "a custom device");
  }
  void EnableOnednnInt8(const NameSet& = {}) { refuse("EnableOnednnInt8", "quantization"); }
  void EnableMkldnnInt8(const NameSet& = {}) { refuse("EnableMkldnnInt8", "quantization"); }
  bool use_gpu() const { return false; }
  bool use_xpu() const { return false; }
  bool use_ipu() const { return false; }
  bool use_custom_device() const { return false; }
  bool tensorrt_engine_enabled() const { return false; }
  bool shape_range_info_collected() const { return false; }
  bool onednn_int8_enabled() const { return false; }
  bool mkldnn_int8_enabled() const { return false; }
  int gpu_device_id() const { return 0; }
  int memory_pool_init_size_mb() const { return 100; }
  float fraction_of_gpu_memory_for_pool() const { return 0; }

  // These tune what is refused above, and so take no effect.
  void EnableCUDNN() {}
  void EnableGpuMultiStream() {}
  void SetExecStream(void*) {}
  void Exp_EnableUseCutlass() {}
  void SetXpuDeviceId(int = 0) {}
  void SetIpuConfig(bool = false, int = 1, float = 1, bool = false, bool = false) {}
  void SetTRTDynamicShapeInfo(const Shapes&, const Shapes&, const Shapes&, bool = false) {}
  void EnableTunedTensorRtDynamicShape(const std::string& = "", bool = true) {}
  void EnableTensorRTMemoryOptim(bool = true, int = 0) {}
  void EnableTensorRtDLA(int = 0) {}
  void EnableTensorRtExplicitQuantization() {}
  void EnableTensorRtInspector(bool = false) {}
  void EnableVarseqlen() {}
  void SetTensorRtOptimizationLevel(int) {}
  void MarkTrtEngineOutputs(const Names& = {}) {}
  void Exp_DisableTensorRtOPs(const Names&) {}
  void Exp_DisableTensorRtSubgraph(const Names&) {}
  void Exp_DisableTensorRTDynamicShapeOPs(bool) {}
  void Exp_SpecifyTensorRTSubgraphPrecision(const Names&, const Names&, const Names&) {}

 private:
  friend class Predictor;
  struct Buffers {
    std::string program;
    std::string weights;
  };

  [[noreturn]] static void refuse(const char* call, const char* what);

  std::string model_dir_;
  std::string prog_file_;
  std::string params_file_;
  std::shared_ptr<const Buffers> buffers_;
  int threads_ = 0;
  bool profiles_ = false;
  bool onednn_ = true, ir_optim_ = true, fc_padding_ = true;
  bool bfloat16_ = false, onnxruntime_ = false, openvino_ = false, cinn_ = false, new_ir_ = false;
  bool new_executor_ = false, memory_optim_ = false, feed_fetch_ = false, input_names_ = false, quiet_ = false;
  mutable paddle::PassStrategy passes_;
};

}  // namespace paddle_infer

namespace paddle {
using AnalysisConfig = paddle_infer::Config;
}
