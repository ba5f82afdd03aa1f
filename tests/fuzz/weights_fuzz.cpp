// Reads bytes as tensor records, and then as the weights of a program that has just those.
#include <cstdint>
#include <cstdlib>

#include "formats/params_file.h"

namespace sampan::formats {
namespace {

void load(std::string_view bytes) {
  std::vector<Parameter> parameters;
  std::vector<std::string> records;
  for (InputFile file("weights", bytes); file.remaining() > 0;) {
    const Tensor tensor = read_record(file);
    parameters.push_back({.name = text(1'000'000 + records.size()), .spec = tensor.spec()});
    records.push_back(to_record(tensor));
  }
  read_parameters({.program_path = "program", .weights_path = "weights", .weights_bytes = bytes}, parameters);
  for (size_t i = 0; i < records.size(); ++i) {
    if (to_record(parameters[i].tensor) != records[i]) std::abort();
  }
}

}  // namespace
}  // namespace sampan::formats

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {  // NOLINT(readability-identifier-naming)
  try {
    sampan::formats::load({reinterpret_cast<const char*>(data), size});
  } catch (const sampan::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}
