#include "core/thread_pool.h"
#include "formats/model.h"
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
  return formats::declared_specs(model_->graph, model_->graph.inputs);
}
std::vector<Spec> Predictor::output_specs() const {
  return formats::declared_specs(model_->graph, model_->graph.outputs);
}

Tensors Predictor::run(const Tensors& inputs) const {
  formats::check_inputs("Predictor.run", *model_, inputs);
  const GradMode no_history(false);
  const ThreadLimit limit(threads_ > 0 ? threads_ : thread_count());
  Tensors outputs = run_graph(model_->graph, inputs);
  // An output may be a weight or an input, or a view of one, which the caller must not be able to change.
  for (Tensor& output : outputs) output = clone(output);
  return outputs;
}

}  // namespace sampan
