#include <cstdio>

#include "inference/standalone/slot.h"
#include "inference/time_table.h"
#include "paddle/paddle_inference_api.h"

namespace paddle_infer {
namespace {

using detail::Slot;
using Slots = std::vector<std::shared_ptr<Slot>>;

Slots make_slots(const std::vector<std::string>& names, const std::vector<sampan::Spec>& specs) {
  Slots slots;
  for (size_t i = 0; i < names.size(); ++i) slots.push_back(std::make_shared<Slot>(Slot{names[i], specs[i]}));
  return slots;
}

std::unique_ptr<Tensor> find_handle(const char* call, const Slots& slots, const std::string& name) {
  sampan::SmallVector<std::string_view> names;
  for (const auto& slot : slots) {
    if (slot->name == name) return std::make_unique<Tensor>(slot);
    names.push_back(slot->name);
  }
  fail(sampan::ErrorKind::kValue, call, "there is no \"", name, "\" among ", names);
}

std::map<std::string, std::vector<int64_t>> shapes_of(const Slots& slots) {
  std::map<std::string, std::vector<int64_t>> shapes;
  for (const auto& slot : slots) {
    const sampan::Ints sizes = integers(slot->declared.shape);
    shapes[slot->name].assign(sizes.begin(), sizes.end());
  }
  return shapes;
}

std::map<std::string, DataType> types_of(const Slots& slots) {
  std::map<std::string, DataType> types;
  for (const auto& slot : slots) types[slot->name] = Tensor(slot).type();
  return types;
}

}  // namespace

struct Predictor::State {
  State(const sampan::Predictor& engine, bool profiles)
      : engine(engine),
        inputs(make_slots(engine.input_names(), engine.input_specs())),
        outputs(make_slots(engine.output_names(), engine.output_specs())),
        times(profiles ? std::make_unique<sampan::TimeTable>() : nullptr) {}

  const sampan::Predictor engine;
  const Slots inputs;
  const Slots outputs;
  const std::unique_ptr<sampan::TimeTable> times;
};

Predictor::Predictor(const Config& config) {
  sampan::ModelSource source{config.prog_file(), config.params_file()};
  if (config.model_from_memory()) {
    source = sampan::model_in_memory(config.buffers_->program, config.buffers_->weights);
  } else if (config.prog_file().empty()) {
    source = sampan::find_model(config.model_dir());
    if (!config.params_file().empty()) source.weights_path = config.params_file();
  }
  const sampan::Predictor engine(source, config.cpu_math_library_num_threads());
  state_ = std::make_unique<State>(engine, config.profile_enabled());
}

Predictor::Predictor(std::unique_ptr<State> state) : state_(std::move(state)) {}

Predictor::~Predictor() {
  if (state_->times) std::fputs(state_->times->by_kind().c_str(), stdout);
}

std::vector<std::string> Predictor::GetInputNames() const { return state_->engine.input_names(); }
std::vector<std::string> Predictor::GetOutputNames() const { return state_->engine.output_names(); }
std::map<std::string, std::vector<int64_t>> Predictor::GetInputTensorShape() const { return shapes_of(state_->inputs); }
std::map<std::string, std::vector<int64_t>> Predictor::GetOutputTensorShape() const {
  return shapes_of(state_->outputs);
}
std::map<std::string, DataType> Predictor::GetInputTypes() const { return types_of(state_->inputs); }
std::map<std::string, DataType> Predictor::GetOutputTypes() const { return types_of(state_->outputs); }

std::unique_ptr<Tensor> Predictor::GetInputHandle(const std::string& name) const {
  return find_handle("Predictor.GetInputHandle", state_->inputs, name);
}
std::unique_ptr<Tensor> Predictor::GetOutputHandle(const std::string& name) const {
  return find_handle("Predictor.GetOutputHandle", state_->outputs, name);
}

bool Predictor::Run() {
  sampan::Tensors inputs;
  std::vector<sampan::Lod> input_lods;
  for (const auto& slot : state_->inputs) {
    inputs.push_back(slot->value);
    input_lods.push_back(slot->lod);
  }
  // A run that fails must not leave the last one's outputs to be read as its own.
  for (const auto& slot : state_->outputs) slot->value = {};
  std::vector<sampan::Lod> output_lods;
  std::vector<sampan::StepTime> steps;
  const sampan::Tensors outputs = state_->engine.run(inputs, input_lods, output_lods, state_->times ? &steps : nullptr);
  if (state_->times) state_->times->add_run(steps);
  for (int i = 0; const auto& slot : state_->outputs) {
    slot->value = outputs[i];
    slot->shape = outputs[i].shape();
    slot->lod = output_lods[static_cast<size_t>(i++)];
  }
  return true;
}

std::unique_ptr<Predictor> Predictor::Clone(void* stream) const {
  sampan::check(stream == nullptr, "Predictor.Clone", "the CPU has no streams");
  return std::unique_ptr<Predictor>(new Predictor(std::make_unique<State>(state_->engine, state_->times != nullptr)));
}

uint64_t Predictor::TryShrinkMemory() { return sampan::Predictor::release_memory(); }

std::shared_ptr<Predictor> CreatePredictor(const Config& config) { return std::make_shared<Predictor>(config); }

std::string GetVersion() { return "version: 3.3.1\ncommit: 7688495\nbranch: HEAD\n"; }

services::PredictorPool::PredictorPool(const Config& config, size_t size) {
  sampan::check(size >= 1, "PredictorPool", "the size is 0; it must be at least 1");
  predictors_.push_back(std::make_unique<Predictor>(config));
  while (predictors_.size() < size) predictors_.push_back(predictors_[0]->Clone());
}

Predictor* services::PredictorPool::Retrieve(size_t index) {
  sampan::check_index(index < predictors_.size(), "PredictorPool.Retrieve", "there is no predictor ", index, " among ",
                      predictors_.size());
  return predictors_[index].get();
}

}  // namespace paddle_infer
