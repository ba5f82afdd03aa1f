#include <span>
#include <stdexcept>

#include "inference/standalone/c_api.h"

using paddle_infer::PlaceType;
using paddle_infer::Predictor;
using paddle_infer::Tensor;
using sampan::c_api::guarded;
using sampan::c_api::new_array;
using sampan::c_api::new_text;
using sampan::c_api::new_texts;
using sampan::c_api::text_of;

namespace {

PD_DataType c_type(paddle_infer::DataType type) {
  constexpr PD_DataType kTypes[] = {PD_DATA_FLOAT32, PD_DATA_INT64, PD_DATA_INT32, PD_DATA_UINT8, PD_DATA_INT8};
  return type <= paddle_infer::INT8 ? kTypes[type] : PD_DATA_UNK;
}

PD_IOInfos* new_infos(const std::vector<std::string>& names, const std::map<std::string, std::vector<int64_t>>& shapes,
                      const std::map<std::string, paddle_infer::DataType>& types) {
  return new_array<PD_IOInfos>(names, [&](const std::string& name) {
    return new PD_IOInfo{new_text(name), new_array<PD_OneDimArrayInt64>(shapes.at(name)), c_type(types.at(name))};
  });
}

}  // namespace

PD_Predictor* PD_PredictorCreate(PD_Config* config) {
  const std::unique_ptr<PD_Config> taken(config);
  return guarded(config, [&](const paddle_infer::Config& object) {
    if (!config->fault.empty()) throw std::invalid_argument("the config is not valid, after " + config->fault);
    return new PD_Predictor{std::make_unique<Predictor>(object)};
  });
}
PD_Predictor* PD_PredictorClone(PD_Predictor* predictor) {
  return guarded(predictor, [](auto& p) { return new PD_Predictor{p->Clone()}; });
}
void PD_PredictorDestroy(PD_Predictor* predictor) { delete predictor; }

size_t PD_PredictorGetInputNum(PD_Predictor* predictor) {
  return guarded(predictor, [](auto& p) { return p->GetInputNames().size(); });
}
size_t PD_PredictorGetOutputNum(PD_Predictor* predictor) {
  return guarded(predictor, [](auto& p) { return p->GetOutputNames().size(); });
}
PD_OneDimArrayCstr* PD_PredictorGetInputNames(PD_Predictor* predictor) {
  return guarded(predictor, [](auto& p) { return new_texts(p->GetInputNames()); });
}
PD_OneDimArrayCstr* PD_PredictorGetOutputNames(PD_Predictor* predictor) {
  return guarded(predictor, [](auto& p) { return new_texts(p->GetOutputNames()); });
}
PD_IOInfos* PD_PredictorGetInputInfos(PD_Predictor* predictor) {
  return guarded(predictor,
                 [](auto& p) { return new_infos(p->GetInputNames(), p->GetInputTensorShape(), p->GetInputTypes()); });
}
PD_IOInfos* PD_PredictorGetOutputInfos(PD_Predictor* predictor) {
  return guarded(predictor, [](auto& p) {
    return new_infos(p->GetOutputNames(), p->GetOutputTensorShape(), p->GetOutputTypes());
  });
}
PD_Tensor* PD_PredictorGetInputHandle(PD_Predictor* predictor, const char* name) {
  return guarded(predictor, [&](auto& p) { return new PD_Tensor{p->GetInputHandle(text_of(name))}; });
}
PD_Tensor* PD_PredictorGetOutputHandle(PD_Predictor* predictor, const char* name) {
  return guarded(predictor, [&](auto& p) { return new PD_Tensor{p->GetOutputHandle(text_of(name))}; });
}

PD_Bool PD_PredictorRun(PD_Predictor* predictor) { return guarded(predictor, &Predictor::Run); }
void PD_PredictorClearIntermediateTensor(PD_Predictor*) {}
uint64_t PD_PredictorTryShrinkMemory(PD_Predictor* predictor) {
  return guarded(predictor, &Predictor::TryShrinkMemory);
}

const char* PD_GetVersion() {
  static const std::string kVersion = paddle_infer::GetVersion();
  return kVersion.c_str();
}

void PD_TensorDestroy(PD_Tensor* tensor) { delete tensor; }
void PD_TensorReshape(PD_Tensor* tensor, size_t rank, const int32_t* shape) {
  guarded(tensor, [&](auto& t) { t->Reshape(std::vector<int>(shape, shape + rank)); });
}
PD_OneDimArrayInt32* PD_TensorGetShape(PD_Tensor* tensor) {
  return guarded(tensor, [](auto& t) { return new_array<PD_OneDimArrayInt32>(t->shape()); });
}
void PD_TensorSetLod(PD_Tensor* tensor, const PD_TwoDimArraySize* lod) {
  guarded(tensor, [&](auto& t) {
    if (lod == nullptr) throw std::invalid_argument("its offsets are NULL");
    std::vector<std::vector<size_t>> levels;
    for (const auto* level : std::span(lod->data, lod->size))
      levels.emplace_back(level->data, level->data + level->size);
    t->SetLoD(levels);
  });
}
PD_TwoDimArraySize* PD_TensorGetLod(PD_Tensor* tensor) {
  const auto new_level = [](const std::vector<size_t>& level) { return new_array<PD_OneDimArraySize>(level); };
  return guarded(tensor, [&](auto& t) { return new_array<PD_TwoDimArraySize>(t->lod(), new_level); });
}
const char* PD_TensorGetName(PD_Tensor* tensor) {
  return guarded(tensor, [](auto& t) { return t->name().c_str(); });
}
PD_DataType PD_TensorGetDataType(PD_Tensor* tensor) {
  PD_DataType type = PD_DATA_UNK;
  guarded(tensor, [&](auto& t) { type = c_type(t->type()); });
  return type;
}

#define SAMPAN_TYPED_FUNCTIONS(Name, T)                                                                       \
  void PD_TensorCopyFromCpu##Name(PD_Tensor* tensor, const T* data) {                                         \
    guarded(tensor, [&](std::unique_ptr<Tensor>& t) { t->CopyFromCpu(data); });                               \
  }                                                                                                           \
  void PD_TensorCopyToCpu##Name(PD_Tensor* tensor, T* data) {                                                 \
    guarded(tensor, [&](std::unique_ptr<Tensor>& t) { t->CopyToCpu(data); });                                 \
  }                                                                                                           \
  T* PD_TensorMutableData##Name(PD_Tensor* tensor, PD_PlaceType place) {                                      \
    return guarded(tensor, [&](std::unique_ptr<Tensor>& t) { return t->mutable_data<T>(PlaceType{place}); }); \
  }                                                                                                           \
  T* PD_TensorData##Name(PD_Tensor* tensor, PD_PlaceType* place, int32_t* size) {                             \
    if (place != nullptr) *place = PD_PLACE_CPU;                                                              \
    return guarded(tensor, [&](std::unique_ptr<Tensor>& t) { return t->data<T>(nullptr, size); });            \
  }

SAMPAN_TYPED_FUNCTIONS(Float, float)
SAMPAN_TYPED_FUNCTIONS(Int64, int64_t)
SAMPAN_TYPED_FUNCTIONS(Int32, int32_t)
SAMPAN_TYPED_FUNCTIONS(Uint8, uint8_t)
SAMPAN_TYPED_FUNCTIONS(Int8, int8_t)
