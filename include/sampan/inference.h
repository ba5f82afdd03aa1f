#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sampan/tensor.h"

namespace sampan {

namespace formats {
struct Model;
}

// Levels of offsets that cut a tensor's rows into sequences: {{0, 2, 5}} makes one of two rows and one of three.
using Lod = std::vector<std::vector<int64_t>>;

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
  // With offsets for each input, or for none, and for each output. Those of a tensor that is not ragged are empty.
  Tensors run(const Tensors& inputs, const std::vector<Lod>& input_lods, std::vector<Lod>& output_lods) const;

 private:
  std::shared_ptr<const formats::Model> model_;
  int threads_;
};

}  // namespace sampan
