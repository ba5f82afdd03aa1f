#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sampan/tensor.h"

namespace sampan {

namespace formats {
struct Model;
}

// Runs an exported model. Copies share its weights, and any number of threads may run one predictor at once.
class Predictor {
 public:
  // The paths of the .json and .pdiparams files. A run uses at most `threads` threads; 0 means the whole pool.
  Predictor(const std::string& model_path, const std::string& params_path, int threads = 0);

  const std::vector<std::string>& input_names() const;
  const std::vector<std::string>& output_names() const;
  // A size that the model leaves open is -1.
  std::vector<Spec> input_specs() const;
  std::vector<Spec> output_specs() const;

  // Inputs and outputs are in the order of their names. The outputs have no history.
  Tensors run(const Tensors& inputs) const;

 private:
  std::shared_ptr<const formats::Model> model_;
  int threads_;
};

}  // namespace sampan
