#include <unistd.h>

#include <filesystem>
#include <random>

#include "formats/model.h"
#include "formats/params_file.h"
#include "formats/protobuf.h"
#include "graph/capture.h"
#include "sampan/inference.h"
#include "sampan/ops/activation.h"
#include "sampan/ops/matmul.h"
#include "testing.h"

namespace sampan::formats {
namespace {

// relu(x w) for x of [?, 2], in files that last as long as this does.
struct SavedModel {
  SavedModel() {
    const Tensor weight = from_vector<float>({1, -1, 2, 0}, {2, 2});
    Capture capture;
    const Tensor x = capture.add_input({{Size::unknown(), 2}, DType::kFloat32});
    const Graph graph = capture.finish(Tensors{relu(matmul(x, weight))});
    save_model({graph, {"x"}, {"y"}, {{"w", kAbsent, weight.spec(), true, weight}}}, program, weights);
  }
  ~SavedModel() {
    unlink(program.c_str());
    unlink(weights.c_str());
  }

  std::string prefix = std::filesystem::temp_directory_path() / text("sampan_formats_", getpid());
  std::string program = prefix + ".json";
  std::string weights = prefix + ".pdiparams";
};

std::string contents(const std::string& path) {
  InputFile file(path);
  return file.read_bytes(file.remaining(), "all");
}

TEST(Protobuf, VarintsSurviveARoundTripAndACutIsRefused) {
  for (const int64_t value : {int64_t{0}, int64_t{300}, int64_t{-1}, std::numeric_limits<int64_t>::max()}) {
    std::string message;
    append_varint_field(message, 17, value);
    std::string_view rest = message;
    const Field field = take_field(rest).value_or(Field());
    EXPECT_TRUE(rest.empty());
    EXPECT_EQ(field.number, 17U);
    EXPECT_EQ(field.value, value);
    rest = std::string_view(message).substr(0, message.size() - 1);
    EXPECT_FALSE(take_field(rest).has_value());
  }
}

TEST(ParamsFile, ARecordWithAChangedHeaderIsRefusedOrRead) {
  const std::string record = to_record(from_vector<int64_t>({1, 2, 3, 4, 5, 6}, {2, 3}));
  int refused = 0;
  for (size_t at = 0; at < 26; ++at) {
    for (const int flip : {0x01, 0x7f, 0x80, 0xff}) {
      std::string damaged = record;
      damaged[at] = static_cast<char>(damaged[at] ^ flip);
      InputFile file("record", damaged);
      try {
        EXPECT_LE(read_record(file).numel(), 48);
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 80);
}

TEST(Predictor, RunsASavedModel) {
  const SavedModel saved;
  const Predictor predictor(saved.program, saved.weights);
  EXPECT_EQ(predictor.output_names()[0], "y");
  EXPECT_TRUE(predictor.input_specs()[0].shape == (Shape{-1, 2}));
  const Tensors outputs = predictor.run({from_vector<float>({1, 1, -2, 0}, {2, 2})});
  EXPECT_TRUE(to_vector<float>(outputs[0]) == (std::vector<float>{3, 0, 0, 2}));
  EXPECT_THROW(predictor.run({from_vector<float>({1, 1}, {2})}), Error);
}

TEST(Predictor, ADamagedProgramIsRefusedByNameOrLoads) {
  const SavedModel saved;
  const std::string whole = contents(saved.program);
  const std::string_view replacements = "0123456789-[]{}\"xe.";
  std::mt19937 random(0);
  int refused = 0;
  for (int i = 0; i < 200; ++i) {
    std::string damaged = whole;
    damaged[random() % whole.size()] = replacements[random() % replacements.size()];
    OutputFile file(saved.program);
    file.write(damaged);
    file.finish();
    file.commit();
    try {
      load_model(saved.program, saved.weights);
    } catch (const Error& error) {
      EXPECT_TRUE(std::string_view(error.what()).starts_with(saved.prefix)) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace sampan::formats
