#include "core/thread_pool.h"
#include "formats/model.h"
#include "formats/offsets.h"
#include "sampan/autograd.h"
#include "sampan/inference.h"
#include "sampan/ops/elementwise.h"

namespace sampan {

Predictor::Predictor(const std::string& model_path, const std::string& params_path, int threads)
    : model_(std::make_shared<formats::Model>(formats::load_model(model_path, params_path))), threads_(threads) {
  check(threads >= 0, "Predictor", "the number of threads is ", threads);
}

const std::vector<std::string>& Predictor::input_names() const { return model_->input_names; }
const std::vector<std::string>& Predictor::output_names() const { return model_->output_names; }
std::vector<Spec> Predictor::input_specs() const {
  const auto first = model_->graph.inputs.begin();
  return formats::declared_specs(model_->graph, {first, first + std::ssize(input_names())});
}
std::vector<Spec> Predictor::output_specs() const {
  const auto first = model_->graph.outputs.begin();
  return formats::declared_specs(model_->graph, {first, first + std::ssize(output_names())});
}

Tensors Predictor::run(const Tensors& inputs) const {
  std::vector<Lod> output_lods;
  return run(inputs, {}, output_lods);
}

Tensors Predictor::run(const Tensors& inputs, const std::vector<Lod>& input_lods, std::vector<Lod>& output_lods) const {
  formats::check_inputs("Predictor.run", *model_, inputs);
  const GradMode no_history(false);
  const ThreadLimit limit(threads_ > 0 ? threads_ : thread_count());
  Tensors outputs = run_graph(model_->graph, formats::with_offsets("Predictor.run", *model_, inputs, input_lods));
  output_lods = formats::take_offsets(*model_, outputs);
  // An output may be a weight or an input, or a view of one, which the caller must not be able to change.
  for (Tensor& output : outputs) output = clone(output);
  return outputs;
}

}  // namespace sampan
