#include "formats/params_file.h"

#include <algorithm>
#include <filesystem>

#include "core/device.h"
#include "core/tensor_state.h"
#include "formats/program_desc.h"
#include "graph/capture.h"

namespace sampan::formats {
namespace {

constexpr uint32_t kRecordVersion = 0;
constexpr int32_t kMaxDescriptionBytes = 1024;

void sort_by_name(std::vector<Parameter>& parameters) { std::ranges::sort(parameters, {}, &Parameter::name); }

Spec read_header(InputFile& file, const std::string& what) {
  const auto expect = [&](bool holds) {
    check(holds, file.path(), "it is damaged or is not a Paddle weights file: there is no tensor record where ", what,
          " should be");
  };
  expect(file.read_number<uint32_t>(what) == kRecordVersion);
  // Sequence offsets mean nothing on a weight.
  for (auto levels = file.read_number<uint64_t>(what); levels > 0; --levels) {
    file.read_bytes(file.read_number<int64_t>(what), what);
  }
  expect(file.read_number<uint32_t>(what) == kRecordVersion);
  const auto length = file.read_number<int32_t>(what);
  expect(length > 0 && length <= kMaxDescriptionBytes);
  const std::optional<Spec> spec = read_tensor_desc(file.read_bytes(length, what));
  expect(spec.has_value());
  return *spec;
}

Tensor read_elements(InputFile& file, const Spec& spec, const std::string& what) {
  int64_t bytes = item_size(spec.dtype);
  for (const Size size : spec.shape) {
    check(size.value() >= 0 && !__builtin_mul_overflow(bytes, size.value(), &bytes), file.path(), what,
          " has the impossible shape ", spec.shape);
  }
  file.require(bytes, what);
  Tensor tensor = make_tensor(spec, host_device());
  auto* elements = allocate<uint8_t>(tensor);
  file.read(elements, bytes, what);
  if (spec.dtype == DType::kBool) {
    for (int64_t i = 0; i < bytes; ++i) elements[i] = elements[i] != 0;
  }
  return &current_device() == &host_device() ? tensor : from_host(elements, spec.shape, spec.dtype);
}

// PaddleSlim stores as int8 the weights that it has quantized, and leaves them declared as they were.
bool fits(const Spec& stored, const Spec& declared) {
  const auto size_fits = [](Size size, Size wanted) { return wanted == -1 || size == wanted; };
  const bool is_quantized = stored.dtype == DType::kInt8 && is_floating(declared.dtype);
  return (stored.dtype == declared.dtype || is_quantized) &&
         std::ranges::equal(stored.shape, declared.shape, size_fits);
}

// The file must hold just these.
void read_from(InputFile file, const std::string& model_path, std::span<Parameter> parameters) {
  check(file.remaining() > 0, file.path(), "the file is empty");
  for (Parameter& parameter : parameters) {
    const std::string what = "parameter " + parameter.name;
    const Spec stored = read_header(file, what);
    const Spec& wanted = parameter.spec;
    check(fits(stored, wanted), file.path(), "it does not fit ", model_path, ": ", what, " is ", wanted.dtype, " ",
          wanted.shape, " there and ", stored.dtype, " ", stored.shape, " here");
    parameter.trainable &= stored.dtype == wanted.dtype;
    parameter.spec = stored;
    parameter.tensor = read_elements(file, stored, what);
  }
  check(file.remaining() == 0, file.path(), "it does not fit ", model_path, ": ", file.remaining(),
        " bytes follow the last of ", parameters.size(), " parameters");
}

// A name may have slashes, for which Paddle makes folders.
std::string path_in_folder(const ModelSource& source, const std::string& name) {
  const std::filesystem::path relative(name);
  const bool stays = relative.is_relative() && std::ranges::count(relative, std::filesystem::path("..")) == 0;
  check(stays && !name.empty() && name.find('\0') == std::string::npos, source.program_path, "the parameter name \"",
        name.c_str(), "\" is not that of a file inside ", source.weights_path);
  return source.weights_path / relative;
}

template <class Number>
void append_number(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

}  // namespace

void read_parameters(const ModelSource& source, std::vector<Parameter>& parameters) {
  if (parameters.empty()) return;
  const EagerScope eager;
  const std::string &path = source.weights_path, &model_path = source.program_path;
  sort_by_name(parameters);
  if (source.weights_bytes) return read_from({path, *source.weights_bytes}, model_path, parameters);
  check(!path.empty(), model_path, "it has parameters, and no weights file was named");
  std::error_code reported_on_opening;
  if (!std::filesystem::is_directory(path, reported_on_opening))
    return read_from(InputFile(path), model_path, parameters);
  for (Parameter& parameter : parameters) {
    read_from(InputFile(path_in_folder(source, parameter.name)), model_path, {&parameter, 1});
  }
}

void write_parameters(OutputFile& file, std::vector<Parameter> parameters) {
  sort_by_name(parameters);
  for (const Parameter& parameter : parameters) file.write(to_record(parameter.tensor));
}

std::string to_record(const Tensor& tensor) {
  const EagerScope eager;
  const std::string description = to_tensor_desc(tensor.spec());
  std::string record;
  append_number(record, kRecordVersion);
  append_number(record, uint64_t{0});  // levels of sequence offsets
  append_number(record, kRecordVersion);
  append_number(record, static_cast<int32_t>(description.size()));
  record += description;
  const size_t header = record.size();
  record.resize(header + static_cast<size_t>(tensor.numel() * item_size(tensor.dtype())));
  copy_to_host(tensor, &record[header]);
  return record;
}

Tensor read_record(InputFile& file) {
  const EagerScope eager;
  return read_elements(file, read_header(file, "the tensor"), "the tensor");
}

}  // namespace sampan::formats
