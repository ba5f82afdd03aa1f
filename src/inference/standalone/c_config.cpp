#include "inference/standalone/c_api.h"

using paddle_infer::Config;
using sampan::c_api::guarded;
using sampan::c_api::new_text;
using sampan::c_api::new_texts;
using sampan::c_api::text_of;

PD_Config* PD_ConfigCreate() { return new (std::nothrow) PD_Config; }
void PD_ConfigDestroy(PD_Config* config) { delete config; }

void PD_ConfigSetModel(PD_Config* config, const char* prog_file, const char* params_file) {
  guarded(config, [&](Config& c) { c.SetModel(text_of(prog_file), text_of(params_file)); });
}
void PD_ConfigSetModelDir(PD_Config* config, const char* model) {
  guarded(config, [&](Config& c) { c.SetModel(text_of(model)); });
}
void PD_ConfigSetProgFile(PD_Config* config, const char* path) {
  guarded(config, [&](Config& c) { c.SetProgFile(text_of(path)); });
}
void PD_ConfigSetParamsFile(PD_Config* config, const char* path) {
  guarded(config, [&](Config& c) { c.SetParamsFile(text_of(path)); });
}
void PD_ConfigSetModelBuffer(PD_Config* config, const char* prog, size_t prog_size, const char* params,
                             size_t params_size) {
  guarded(config, [&](Config& c) { c.SetModelBuffer(prog, prog_size, params, params_size); });
}
const char* PD_ConfigGetModelDir(PD_Config* config) {
  return guarded(config, [](Config& c) { return c.model_dir().c_str(); });
}
const char* PD_ConfigGetProgFile(PD_Config* config) {
  return guarded(config, [](Config& c) { return c.prog_file().c_str(); });
}
const char* PD_ConfigGetParamsFile(PD_Config* config) {
  return guarded(config, [](Config& c) { return c.params_file().c_str(); });
}
PD_Bool PD_ConfigModelFromMemory(PD_Config* config) { return guarded(config, &Config::model_from_memory); }
void PD_ConfigSetCpuMathLibraryNumThreads(PD_Config* config, int32_t count) {
  guarded(config, [&](Config& c) { c.SetCpuMathLibraryNumThreads(count); });
}
int32_t PD_ConfigGetCpuMathLibraryNumThreads(PD_Config* config) {
  return guarded(config, &Config::cpu_math_library_num_threads);
}
void PD_ConfigEnableProfile(PD_Config* config) { guarded(config, &Config::EnableProfile); }
PD_Bool PD_ConfigProfileEnabled(PD_Config* config) { return guarded(config, &Config::profile_enabled); }
PD_Cstr* PD_ConfigSummary(PD_Config* config) {
  return guarded(config, [](Config& c) { return new_text(c.Summary()); });
}
void PD_ConfigSetInvalid(PD_Config* config) {
  if (config != nullptr) config->fault = "PD_ConfigSetInvalid was called";
}
PD_Bool PD_ConfigIsValid(PD_Config* config) { return config != nullptr && config->fault.empty(); }

void PD_ConfigEnableMKLDNN(PD_Config* config) { guarded(config, &Config::EnableMKLDNN); }
PD_Bool PD_ConfigMkldnnEnabled(PD_Config* config) { return guarded(config, &Config::mkldnn_enabled); }
void PD_ConfigEnableONEDNN(PD_Config* config) { guarded(config, &Config::EnableONEDNN); }
PD_Bool PD_ConfigOnednnEnabled(PD_Config* config) { return guarded(config, &Config::onednn_enabled); }
void PD_ConfigEnableMkldnnBfloat16(PD_Config* config) { guarded(config, &Config::EnableMkldnnBfloat16); }
PD_Bool PD_ConfigMkldnnBfloat16Enabled(PD_Config* config) { return guarded(config, &Config::mkldnn_bfloat16_enabled); }
void PD_ConfigEnableONNXRuntime(PD_Config* config) { guarded(config, &Config::EnableONNXRuntime); }
void PD_ConfigDisableONNXRuntime(PD_Config* config) { guarded(config, &Config::DisableONNXRuntime); }
PD_Bool PD_ConfigONNXRuntimeEnabled(PD_Config* config) { return guarded(config, &Config::use_onnxruntime); }
void PD_ConfigSwitchIrOptim(PD_Config* config, PD_Bool x) {
  guarded(config, [&](Config& c) { c.SwitchIrOptim(x); });
}
PD_Bool PD_ConfigIrOptim(PD_Config* config) { return guarded(config, &Config::ir_optim); }
void PD_ConfigEnableMemoryOptim(PD_Config* config, PD_Bool x) {
  guarded(config, [&](Config& c) { c.EnableMemoryOptim(x != 0); });
}
PD_Bool PD_ConfigMemoryOptimEnabled(PD_Config* config) { return guarded(config, &Config::enable_memory_optim); }
void PD_ConfigDisableFCPadding(PD_Config* config) { guarded(config, &Config::DisableFCPadding); }
PD_Bool PD_ConfigUseFcPadding(PD_Config* config) { return guarded(config, &Config::use_fc_padding); }
void PD_ConfigDisableGlogInfo(PD_Config* config) { guarded(config, &Config::DisableGlogInfo); }
PD_Bool PD_ConfigGlogInfoDisabled(PD_Config* config) { return guarded(config, &Config::glog_info_disabled); }
void PD_ConfigAppendPass(PD_Config* config, const char* name) {
  guarded(config, [&](Config& c) { c.pass_builder()->AppendPass(text_of(name)); });
}
void PD_ConfigInsertPass(PD_Config* config, size_t index, const char* name) {
  guarded(config, [&](Config& c) { c.pass_builder()->InsertPass(index, text_of(name)); });
}
void PD_ConfigDeletePass(PD_Config* config, const char* name) {
  guarded(config, [&](Config& c) { c.DeletePass(text_of(name)); });
}
PD_OneDimArrayCstr* PD_ConfigAllPasses(PD_Config* config) {
  return guarded(config, [](Config& c) { return new_texts(c.pass_builder()->AllPasses()); });
}
void PD_ConfigDisableGpu(PD_Config*) {}
void PD_ConfigSetMkldnnCacheCapacity(PD_Config*, int32_t) {}
void PD_ConfigSetOnednnCacheCapacity(PD_Config*, int32_t) {}
void PD_ConfigSetMkldnnOp(PD_Config*, size_t, const char**) {}
void PD_ConfigSetBfloat16Op(PD_Config*, size_t, const char**) {}
void PD_ConfigEnableORTOptimization(PD_Config*) {}
void PD_ConfigSetOptimCacheDir(PD_Config*, const char*) {}
void PD_ConfigSwitchIrDebug(PD_Config*, PD_Bool) {}
void PD_ConfigPartiallyRelease(PD_Config*) {}

void PD_ConfigEnableUseGpu(PD_Config* config, uint64_t, int32_t, PD_PrecisionType) {
  guarded(config, [](Config& c) { c.EnableUseGpu(0); });
}
void PD_ConfigEnableTensorRtEngine(PD_Config* config, int64_t, int32_t, int32_t, PD_PrecisionType, PD_Bool, PD_Bool) {
  guarded(config, [](Config& c) { c.EnableTensorRtEngine(); });
}
void PD_ConfigCollectShapeRangeInfo(PD_Config* config, const char*) {
  guarded(config, [](Config& c) { c.CollectShapeRangeInfo(""); });
}
void PD_ConfigEnableXpu(PD_Config* config, int32_t, PD_Bool, PD_Bool, const char*, const char*, PD_Bool, PD_Bool) {
  guarded(config, [](Config& c) { c.EnableXpu(); });
}
void PD_ConfigEnableCustomDevice(PD_Config* config, const char*, int32_t) {
  guarded(config, [](Config& c) { c.EnableCustomDevice(""); });
}
void PD_ConfigEnableMkldnnInt8(PD_Config* config) {
  guarded(config, [](Config& c) { c.EnableMkldnnInt8(); });
}
PD_Bool PD_ConfigUseGpu(PD_Config* config) { return guarded(config, &Config::use_gpu); }
PD_Bool PD_ConfigUseXpu(PD_Config* config) { return guarded(config, &Config::use_xpu); }
PD_Bool PD_ConfigUseCustomDevice(PD_Config* config) { return guarded(config, &Config::use_custom_device); }
PD_Bool PD_ConfigTensorRtEngineEnabled(PD_Config* config) { return guarded(config, &Config::tensorrt_engine_enabled); }
PD_Bool PD_ConfigShapeRangeInfoCollected(PD_Config* config) {
  return guarded(config, &Config::shape_range_info_collected);
}
PD_Bool PD_ConfigMkldnnInt8Enabled(PD_Config* config) { return guarded(config, &Config::mkldnn_int8_enabled); }
int32_t PD_ConfigGpuDeviceId(PD_Config* config) { return guarded(config, &Config::gpu_device_id); }
int32_t PD_ConfigMemoryPoolInitSizeMb(PD_Config* config) { return guarded(config, &Config::memory_pool_init_size_mb); }
float PD_ConfigFractionOfGpuMemoryForPool(PD_Config* config) {
  return guarded(config, &Config::fraction_of_gpu_memory_for_pool);
}

void PD_ConfigEnableCudnn(PD_Config*) {}
void PD_ConfigEnableGpuMultiStream(PD_Config*) {}
void PD_ConfigSetExecStream(PD_Config*, void*) {}
void PD_ConfigSetTrtDynamicShapeInfo(PD_Config*, size_t, const char**, size_t*, int32_t**, int32_t**, int32_t**,
                                     PD_Bool) {}
void PD_ConfigEnableTunedTensorRtDynamicShape(PD_Config*, const char*, PD_Bool) {}
void PD_ConfigDisableTensorRtOPs(PD_Config*, size_t, const char**) {}
void PD_ConfigEnableTensorRtDla(PD_Config*, int32_t) {}
void PD_ConfigEnableVarseqlen(PD_Config*) {}
