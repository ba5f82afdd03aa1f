// Paddle's C++ inference API, in C++11, on libsampan_inference. A fault is thrown as a std::runtime_error.
#pragma once

// Programs written for Paddle count on its header for some of these.
#include <cassert>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "paddle_analysis_config.h"
#include "paddle_tensor.h"

namespace paddle_infer {

// It has one set of inputs and outputs, so threads may take turns with it, and use a clone each to run at once.
class Predictor {
 public:
  explicit Predictor(const Config& config);
  ~Predictor();

  std::vector<std::string> GetInputNames() const;
  std::vector<std::string> GetOutputNames() const;
  // As the model declares them, with -1 for an open size.
  std::map<std::string, std::vector<int64_t>> GetInputTensorShape() const;
  std::map<std::string, std::vector<int64_t>> GetOutputTensorShape() const;
  std::map<std::string, DataType> GetInputTypes() const;
  std::map<std::string, DataType> GetOutputTypes() const;
  std::unique_ptr<Tensor> GetInputHandle(const std::string& name) const;
  std::unique_ptr<Tensor> GetOutputHandle(const std::string& name) const;

  // Returns true, or throws.
  bool Run();
  // Shares the weights. Any thread may call it at any time.
  std::unique_ptr<Predictor> Clone(void* stream = nullptr) const;
  // No intermediate value outlives its run.
  void ClearIntermediateTensor() {}
  // Gives the system back the working memory that is kept between runs, and returns its size in bytes.
  uint64_t TryShrinkMemory();

 private:
  struct State;
  explicit Predictor(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

std::shared_ptr<Predictor> CreatePredictor(const Config& config);

// The release of Paddle whose API this is.
std::string GetVersion();
inline std::tuple<int, int, int> GetTrtCompileVersion() { return std::make_tuple(0, 0, 0); }
inline std::tuple<int, int, int> GetTrtRuntimeVersion() { return std::make_tuple(0, 0, 0); }

namespace services {

// A predictor and its clones.
class PredictorPool {
 public:
  explicit PredictorPool(const Config& config, size_t size = 1);

  Predictor* Retrieve(size_t index);
  // Paddle 2's spelling.
  Predictor* Retrive(size_t index) { return Retrieve(index); }

 private:
  std::vector<std::unique_ptr<Predictor>> predictors_;
};

}  // namespace services
}  // namespace paddle_infer

namespace paddle {
using PaddleDType = paddle_infer::DataType;
using PaddlePlace = paddle_infer::PlaceType;
}  // namespace paddle
