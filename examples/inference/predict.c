/* Runs a model of one float32 input on ones, with Paddle's C API, and prints the start of its first output.
 *   predict_c MODEL 1 3 224 224 */
#include <stdio.h>
#include <stdlib.h>

#include "pd_inference_api.h"

enum { kMaxRank = 8 };

/* A call that fails prints why, and so does a later call on its NULL. */
static PD_Bool predict(PD_Predictor* predictor, size_t rank, int32_t* shape) {
  PD_OneDimArrayCstr* input_names = PD_PredictorGetInputNames(predictor);
  PD_OneDimArrayCstr* output_names = PD_PredictorGetOutputNames(predictor);
  PD_Tensor* input = PD_PredictorGetInputHandle(predictor, input_names->size > 0 ? input_names->data[0] : "");
  PD_Tensor* output = PD_PredictorGetOutputHandle(predictor, output_names->data[0]);

  size_t count = 1;
  for (size_t axis = 0; axis < rank; ++axis) count *= (size_t)shape[axis];
  PD_TensorReshape(input, rank, shape);
  float* x = PD_TensorMutableDataFloat(input, PD_PLACE_CPU);
  for (size_t i = 0; x != NULL && i < count; ++i) x[i] = 1;

  PD_PlaceType place = PD_PLACE_UNK;
  int32_t size = 0;
  const float* y = PD_PredictorRun(predictor) ? PD_TensorDataFloat(output, &place, &size) : NULL;
  const PD_Bool succeeded = y != NULL;
  if (succeeded) {
    printf("%d values:", size);
    for (int32_t i = 0; i < size && i < 8; ++i) printf(" %g", y[i]);
    printf("\n");
  }

  PD_TensorDestroy(output);
  PD_TensorDestroy(input);
  PD_OneDimArrayCstrDestroy(output_names);
  PD_OneDimArrayCstrDestroy(input_names);
  return succeeded;
}

int main(int argc, char** argv) {
  if (argc < 2 || argc > 2 + kMaxRank) {
    fprintf(stderr, "usage: predict_c MODEL SIZE...\n");
    return 1;
  }
  int32_t shape[kMaxRank];
  for (int i = 2; i < argc; ++i) shape[i - 2] = atoi(argv[i]);

  PD_Config* config = PD_ConfigCreate();
  PD_ConfigSetModelDir(config, argv[1]);
  PD_Predictor* predictor = PD_PredictorCreate(config); /* This destroys the config. */
  const PD_Bool succeeded = predictor != NULL && predict(predictor, (size_t)argc - 2, shape);
  PD_PredictorDestroy(predictor);
  return succeeded ? 0 : 1;
}
