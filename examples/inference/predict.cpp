// Runs a model of one float32 input on ones, with Paddle's C++ API, and prints the start of its first output.
//   predict_cpp MODEL 1 3 224 224
#include <cstdio>
#include <functional>
#include <numeric>
#include <stdexcept>

#include "paddle_inference_api.h"

namespace {

size_t element_count(const std::vector<int>& shape) {
  return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies<size_t>());
}

std::vector<float> predict(const std::string& model, const std::vector<int>& shape) {
  const auto predictor = paddle_infer::CreatePredictor(paddle_infer::Config(model));

  const auto input = predictor->GetInputHandle(predictor->GetInputNames().at(0));
  input->Reshape(shape);
  const std::vector<float> ones(element_count(shape), 1);
  input->CopyFromCpu(ones.data());

  predictor->Run();

  const auto output = predictor->GetOutputHandle(predictor->GetOutputNames().at(0));
  std::vector<float> result(element_count(output->shape()));
  output->CopyToCpu(result.data());
  return result;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw std::invalid_argument("usage: predict_cpp MODEL SIZE...");
  std::vector<int> shape;
  for (int i = 2; i < argc; ++i) shape.push_back(std::stoi(argv[i]));
  const std::vector<float> result = predict(argv[1], shape);
  std::printf("%zu values:", result.size());
  for (size_t i = 0; i < result.size() && i < 8; ++i) std::printf(" %g", result[i]);
  std::printf("\n");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
