#include "formats/params_file.h"

#include <algorithm>

#include "formats/protobuf.h"
#include "graph/capture.h"

namespace sampan::formats {
namespace {

// Paddle's number for each dtype, in the order of DType.
constexpr int64_t kDTypeCodes[kDTypeCount] = {0, 21, 1, 2, 3, 20, 36, 37, 38, 32, 33, 4, 22, 5, 6, 23, 24};
constexpr uint32_t kRecordVersion = 0;
constexpr int kDTypeField = 1;
constexpr int kSizeField = 2;
constexpr int32_t kMaxDescriptionBytes = 1024;

void sort_by_name(std::vector<Parameter>& parameters) { std::ranges::sort(parameters, {}, &Parameter::name); }

std::optional<Spec> parse_description(std::string_view bytes) {
  const auto fields = read_fields(bytes);
  if (!fields) return std::nullopt;
  Shape shape;
  const int64_t* code = std::end(kDTypeCodes);
  for (const Field& field : *fields) {
    if (field.bytes) return std::nullopt;
    if (field.number == kDTypeField) code = std::ranges::find(kDTypeCodes, field.value);
    if (field.number == kSizeField) shape.push_back(field.value);
  }
  if (code == std::end(kDTypeCodes) || shape.size() > kMaxRank) return std::nullopt;
  return Spec{shape, static_cast<DType>(code - kDTypeCodes)};
}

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
  const std::optional<Spec> spec = parse_description(file.read_bytes(length, what));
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
  const std::unique_ptr<uint8_t[]> elements = std::make_unique_for_overwrite<uint8_t[]>(static_cast<size_t>(bytes));
  file.read(elements.get(), bytes, what);
  if (spec.dtype == DType::kBool) {
    for (int64_t i = 0; i < bytes; ++i) elements[i] = elements[i] != 0;
  }
  return from_host(elements.get(), spec.shape, spec.dtype);
}

template <class Number>
void append_number(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

}  // namespace

void read_parameters(const std::string& path, const std::string& model_path, std::vector<Parameter>& parameters) {
  const EagerScope eager;
  InputFile file(path);
  check(file.remaining() > 0, path, "the file is empty");
  sort_by_name(parameters);
  for (Parameter& parameter : parameters) {
    const std::string what = "parameter " + parameter.name;
    const Spec stored = read_header(file, what);
    const Spec& wanted = parameter.spec;
    check(stored.dtype == wanted.dtype && stored.shape == wanted.shape, path, "it does not fit ", model_path, ": ",
          what, " is ", wanted.dtype, " ", wanted.shape, " there and ", stored.dtype, " ", stored.shape, " here");
    parameter.tensor = read_elements(file, stored, what);
  }
  check(file.remaining() == 0, path, "it does not fit ", model_path, ": ", file.remaining(),
        " bytes follow the last of ", parameters.size(), " parameters");
}

void write_parameters(OutputFile& file, std::vector<Parameter> parameters) {
  sort_by_name(parameters);
  for (const Parameter& parameter : parameters) file.write(to_record(parameter.tensor));
}

std::string to_record(const Tensor& tensor) {
  const EagerScope eager;
  std::string description;
  append_varint_field(description, kDTypeField, kDTypeCodes[static_cast<int>(tensor.dtype())]);
  for (const int64_t size : tensor.dims()) append_varint_field(description, kSizeField, size);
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
