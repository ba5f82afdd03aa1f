// cpp_api_test PREFIX, where write_model.py wrote. Prints the version, and then a profile.
#include <fstream>
#include <iostream>
#include <iterator>
#include <thread>

#include "paddle_api.h"
#include "paddle_inference_api.h"

namespace {

using paddle_infer::Config;
using paddle_infer::CreatePredictor;
using paddle_infer::PlaceType;
using paddle_infer::Predictor;
using Floats = std::vector<float>;

void expect(bool holds, const std::string& what) {
  if (!holds) throw std::logic_error("failed: " + what);
}
#define EXPECT(...) expect(__VA_ARGS__, #__VA_ARGS__)

void expect_error(const std::string& part, const std::function<void()>& call) {
  try {
    call();
  } catch (const std::runtime_error& error) {
    return expect(std::string(error.what()).find(part) != std::string::npos, part + " in " + error.what());
  }
  expect(false, "an error with " + part);
}

Floats run(Predictor& predictor) {
  EXPECT(predictor.Run());
  const auto output = predictor.GetOutputHandle("fetch_name_0");
  Floats y(output->shape()[0] * output->shape()[1]);
  output->CopyToCpu(y.data());
  return y;
}

Floats run_on(Predictor& predictor, const Floats& x) {
  const auto input = predictor.GetInputHandle("x");
  input->Reshape({static_cast<int>(x.size() / 3), 3});
  input->CopyFromCpu(x.data());
  return run(predictor);
}

std::string contents(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

void each_way_to_name_a_model(const std::string& prefix) {
  const std::string folder = prefix.substr(0, prefix.rfind('/'));
  Config in_memory;
  {
    const std::string program = contents(prefix + ".json"), weights = contents(prefix + ".pdiparams");
    in_memory.SetModelBuffer(program.data(), program.size(), weights.data(), weights.size());
  }
  EXPECT(in_memory.model_from_memory());
  for (const Config& config : {Config(prefix + ".json", prefix + ".pdiparams"), Config(prefix), Config(folder),
                               Config(folder, prefix.substr(folder.size() + 1)), in_memory}) {
    EXPECT(run_on(*CreatePredictor(config), {1, 0, 0}) == Floats{11, 22});
  }
}

void switches_are_hints(const std::string& prefix) {
  paddle::AnalysisConfig config(prefix);
  config.DisableGpu();
  config.DisableMKLDNN();
  config.SetMkldnnCacheCapacity(10);
  config.SetCpuMathLibraryNumThreads(2);
  config.SwitchIrOptim(false);
  config.EnableMemoryOptim();
  config.pass_builder()->SetPasses({"a", "b"});
  config.pass_builder()->DeletePass("a");
  EXPECT(!config.mkldnn_enabled() && !config.ir_optim() && config.enable_memory_optim());
  EXPECT(Config(config).pass_builder()->AllPasses() == std::vector<std::string>{"b"});
  EXPECT(config.Summary().find("cpu_math_thread: 2") != std::string::npos);
  EXPECT(run_on(*CreatePredictor(config), {1, 0, 0}) == Floats{11, 22});
  expect_error("EnableUseGpu: a GPU", [&] { config.EnableUseGpu(100, 0, Config::Precision::kHalf); });
}

void handles_describe_and_share_memory(Predictor& predictor) {
  EXPECT(predictor.GetInputTensorShape().at("x") == std::vector<int64_t>{-1, 3});
  EXPECT(predictor.GetOutputTypes().at("fetch_name_1") == paddle_infer::INT64);
  const auto input = predictor.GetInputHandle("x");
  input->Reshape({2, 3});
  float* x = input->mutable_data<float>(PlaceType::kCPU);
  std::fill_n(x, 6, 0.0F);
  EXPECT(run(predictor) == Floats{10, 20, 10, 20});
  x[5] = 1;
  EXPECT(run(predictor) == Floats{10, 20, 15, 26});

  PlaceType place = PlaceType::kUNK;
  int size = 0;
  EXPECT(predictor.GetOutputHandle("fetch_name_1")->data<int64_t>(&place, &size)[1] == 2);
  EXPECT(place == PlaceType::kCPU && size == 2);

  Floats external{0, 1, 0};
  input->ShareExternalData(external.data(), {1, 3}, PlaceType::kCPU);
  external[1] = 2;
  EXPECT(run(predictor) == Floats{16, 28});
  EXPECT(run_on(predictor, {0, 0, 1}) == Floats{15, 26} && external == Floats{0, 2, 0});
  EXPECT(run_on(predictor, {}).empty());

  input->SetLoD({{0, 2, 5}});
  EXPECT(input->lod() == std::vector<std::vector<size_t>>{{0, 2, 5}});
}

void mistakes_are_named(Predictor& predictor) {
  const auto input = predictor.GetInputHandle("x");
  const double numbers[3] = {};
  expect_error("names no model", [] { CreatePredictor(Config()); });
  expect_error("absent.json: cannot open", [] { CreatePredictor(Config("absent")); });
  expect_error("no \"image\" among [x]", [&] { predictor.GetInputHandle("image"); });
  expect_error("call Reshape first", [&] { input->mutable_data<float>(PlaceType::kCPU); });
  expect_error("x cannot be [-1, 3]", [&] { input->Reshape({-1, 3}); });
  expect_error("x is [1, 2]", [&] {
    input->Reshape({1, 2}), input->mutable_data<float>(PlaceType::kCPU), run(predictor);
  });
  run_on(predictor, {1, 2, 3});
  expect_error("fetch_name_1 is int64, not float32",
               [&] { predictor.GetOutputHandle("fetch_name_1")->CopyToCpu(Floats(1).data()); });
  expect_error("x is float64 and the model takes float32", [&] { input->CopyFromCpu(numbers), predictor.Run(); });
  expect_error("the pointer for x is null", [&] { input->CopyFromCpu<float>(nullptr); });
  expect_error("x was not set", [&] { predictor.Run(); });
  expect_error("has no value", [&] { predictor.GetOutputHandle("fetch_name_0")->CopyToCpu(Floats(2).data()); });
}

void clones_run_at_once(const Config& config) {
  paddle_infer::services::PredictorPool pool(config, 3);
  std::vector<std::thread> threads;
  for (int i = 0; i < 3; ++i) {
    threads.emplace_back([&pool, i] {
      const auto x = static_cast<float>(i);
      for (int run = 0; run < 200; ++run) EXPECT(run_on(*pool.Retrieve(i), {x, 0, 0}) == Floats{10 + x, 20 + 2 * x});
    });
  }
  for (std::thread& thread : threads) thread.join();
  expect_error("no predictor 3 among 3", [&] { pool.Retrieve(3); });
}

}  // namespace

int main(int argc, char** argv) {
  EXPECT(argc == 2);
  Config config(argv[1]);
  each_way_to_name_a_model(argv[1]);
  switches_are_hints(argv[1]);
  handles_describe_and_share_memory(*CreatePredictor(config));
  mistakes_are_named(*CreatePredictor(config)->Clone());
  clones_run_at_once(config);

  std::cout << paddle_infer::GetVersion();
  config.EnableProfile();
  run_on(*CreatePredictor(config), {1, 2, 3});
}
