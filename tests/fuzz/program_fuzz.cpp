// Makes a predictor of a program in either format, with weights that fit it. Only an Error may come of that.
#include <algorithm>
#include <cstdint>

#include "formats/model.h"
#include "formats/params_file.h"
#include "sampan/inference.h"
#include "sampan/ops/creation.h"

namespace sampan {
namespace {

constexpr int64_t kMostWeights = 1 << 16;

// Cut short at the first parameter that is too large.
std::string weights_for(std::vector<formats::Parameter> parameters) {
  std::ranges::sort(parameters, {}, &formats::Parameter::name);
  std::string bytes;
  Size total = 0;
  for (const formats::Parameter& parameter : parameters) {
    total += element_count(parameter.spec.shape);
    if (total.value() < 0 || total.value() > kMostWeights) break;
    bytes += formats::to_record(ones(parameter.spec.shape, parameter.spec.dtype));
  }
  return bytes;
}

void load(std::string_view program) {
  ModelSource source{.program_path = "program", .weights_path = "weights", .program_bytes = program};
  const std::string weights = weights_for(formats::summarize_program(source).parameters);
  source.weights_bytes = weights;
  const Predictor predictor(source, 1);
}

}  // namespace
}  // namespace sampan

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {  // NOLINT(readability-identifier-naming)
  try {
    sampan::load({reinterpret_cast<const char*>(data), size});
  } catch (const sampan::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}
