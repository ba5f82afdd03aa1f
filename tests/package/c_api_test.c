/* c_api_test PREFIX, where write_model.py wrote. */
#include <stdlib.h>
#include <string.h>

#include "pd_inference_api.h"

static void expect(int holds, const char* what) {
  if (holds) return;
  printf("failed: %s\n", what);
  exit(1);
}
#define EXPECT(condition) expect(condition, #condition)

static int last_error_has(const char* part) { return strstr(PD_GetLastError(), part) != NULL; }

static PD_Config* config_of(const char* model) {
  PD_Config* config = PD_ConfigCreate();
  PD_ConfigSetModelDir(config, model);
  return config;
}

static void the_config_remembers(void) {
  PD_Config* config = PD_ConfigCreate();
  PD_ConfigSetModel(config, "a.json", "a.pdiparams");
  PD_ConfigSetCpuMathLibraryNumThreads(config, 3);
  PD_ConfigSwitchIrOptim(config, FALSE);
  PD_ConfigAppendPass(config, "late");
  PD_ConfigInsertPass(config, 0, "early");
  EXPECT(strcmp(PD_ConfigGetParamsFile(config), "a.pdiparams") == 0 && !PD_ConfigIrOptim(config));
  EXPECT(PD_ConfigGetCpuMathLibraryNumThreads(config) == 3 && PD_ConfigIsValid(config));
  PD_OneDimArrayCstr* passes = PD_ConfigAllPasses(config);
  PD_Cstr* summary = PD_ConfigSummary(config);
  EXPECT(passes->size == 2 && strcmp(passes->data[0], "early") == 0);
  EXPECT(strstr(summary->data, "a.json") != NULL && summary->size == strlen(summary->data) + 1);
  PD_CstrDestroy(summary);
  PD_OneDimArrayCstrDestroy(passes);
  PD_ConfigDestroy(config);
}

static void a_failed_load_gives_null(const char* model) {
  EXPECT(PD_PredictorCreate(config_of("absent")) == NULL && last_error_has("PD_PredictorCreate: absent.json"));
  PD_Config* config = config_of(model);
  PD_ConfigEnableUseGpu(config, 100, 0, PD_PRECISION_FLOAT32);
  EXPECT(!PD_ConfigIsValid(config) && PD_PredictorCreate(config) == NULL && last_error_has("a GPU is not supported"));
  EXPECT(!PD_PredictorRun(NULL) && last_error_has("PD_PredictorRun: its handle is NULL"));
}

static void the_predictor_describes_itself(PD_Predictor* predictor) {
  EXPECT(PD_PredictorGetInputNum(predictor) == 1 && PD_PredictorGetOutputNum(predictor) == 2);
  PD_IOInfos* outputs = PD_PredictorGetOutputInfos(predictor);
  const PD_IOInfo* second = outputs->io_info[1];
  EXPECT(strcmp(second->name->data, "fetch_name_1") == 0 && second->dtype == PD_DATA_INT64);
  EXPECT(second->shape->size == 1 && second->shape->data[0] == -1);
  PD_IOInfosDestroy(outputs);
  EXPECT(PD_PredictorGetInputHandle(predictor, "image") == NULL && last_error_has("no \"image\""));
}

static void values_go_through_handles(PD_Predictor* predictor) {
  PD_Tensor* input = PD_PredictorGetInputHandle(predictor, "x");
  PD_Tensor* output = PD_PredictorGetOutputHandle(predictor, "fetch_name_1");
  int32_t shape[] = {2, 3};
  const float x[] = {0, 0, 1, 0, 1, 0};
  int64_t best[2] = {0};
  PD_TensorReshape(input, 2, shape);
  PD_TensorCopyFromCpuFloat(input, x);
  EXPECT(PD_PredictorRun(predictor));
  PD_TensorCopyToCpuInt64(output, best);
  PD_OneDimArrayInt32* sizes = PD_TensorGetShape(output);
  EXPECT(sizes->size == 1 && sizes->data[0] == 2 && best[0] == 2 && best[1] == 1);
  EXPECT(PD_TensorGetDataType(input) == PD_DATA_FLOAT32 && strcmp(PD_TensorGetName(input), "x") == 0);
  PD_OneDimArrayInt32Destroy(sizes);

  const int64_t integers[6] = {0};
  PD_TensorCopyFromCpuInt64(input, integers);
  EXPECT(!PD_PredictorRun(predictor) && last_error_has("x is int64 and the model takes float32"));

  size_t offsets[] = {0, 2};
  PD_OneDimArraySize level = {2, offsets};
  PD_OneDimArraySize* levels = &level;
  PD_TwoDimArraySize lod = {1, &levels};
  PD_TensorSetLod(input, &lod);
  PD_TwoDimArraySize* kept = PD_TensorGetLod(input);
  EXPECT(kept->size == 1 && kept->data[0]->size == 2 && kept->data[0]->data[1] == 2);
  PD_TwoDimArraySizeDestroy(kept);
  PD_TensorDestroy(output);
  PD_TensorDestroy(input);
}

int main(int argc, char** argv) {
  EXPECT(argc == 2);
  the_config_remembers();
  a_failed_load_gives_null(argv[1]);
  PD_Predictor* first = PD_PredictorCreate(config_of(argv[1]));
  PD_Predictor* clone = PD_PredictorClone(first);
  PD_PredictorDestroy(first);
  the_predictor_describes_itself(clone);
  values_go_through_handles(clone);
  PD_PredictorDestroy(clone);
  return 0;
}
