#include "formats/model.h"

#include <unistd.h>

#include <algorithm>
#include <unordered_map>

#include "formats/exporter.h"
#include "formats/importer.h"
#include "formats/params_file.h"
#include "formats/pir_json.h"
#include "formats/translator.h"

namespace sampan::formats {
namespace {

// `storage` keeps the bytes of a file.
std::string_view program_bytes(const ModelSource& source, std::string& storage) {
  const std::string& path = source.program_path;
  const auto check_size = [&](int64_t size) {
    check(size > 0, path, "the file is empty");
    check(size <= kMaxProgramBytes, path, "it has ", size, " bytes, and a program may have ", kMaxProgramBytes);
    return size;
  };
  if (!source.program_bytes) {
    InputFile file(path);
    storage = file.read_bytes(check_size(file.remaining()), "the program");
  }
  const std::string_view bytes = source.program_bytes.value_or(storage);
  check_size(std::ssize(bytes));
  check(bytes[0] != '\0', path, "it is not a Paddle model; weights start like this, so are the two files swapped?");
  return bytes;
}

// Calls `read` with a legacy program, and names the file in its errors.
template <class Read>
auto with_program_desc(std::string_view bytes, const std::string& path, const Read& read) {
  try {
    return read(read_program_desc(bytes));
  } catch (const Error& error) {
    fail(error.kind(), path, error.what());
  }
}

ProgramSummary summary_of(const ProgramDesc& desc) {
  ProgramSummary summary{.is_legacy = true};
  for (const BlockDesc& block : desc.blocks) {
    for (const OpDesc& op : block.ops) ++summary.operation_counts[std::string(op.type)];
  }
  for (const auto& [type, count] : summary.operation_counts) {
    if (!is_translatable(type)) summary.unsupported.push_back(type);
  }
  return summary;
}

ProgramSummary summary_of(Program program) {
  ProgramSummary summary{.parameters = std::move(program.parameters)};
  for (const Operation& operation : program.operations) ++summary.operation_counts[operation.name];
  for (const auto& [name, count] : summary.operation_counts) {
    if (!is_importable(name)) summary.unsupported.push_back(name);
  }
  return summary;
}

Program read_program(const ModelSource& source) {
  std::string storage;
  const std::string_view bytes = program_bytes(source, storage);
  if (!is_program_desc(bytes)) return read_pir_json(bytes, source.program_path);
  return with_program_desc(bytes, source.program_path, [](const ProgramDesc& desc) {
    std::string names;
    for (const std::string& name : summary_of(desc).unsupported) names += text(names.empty() ? "" : ", ", name);
    if (!names.empty()) fail(ErrorKind::kNotImplemented, "it uses operations that are not supported", names);
    return translate(desc);
  });
}

}  // namespace

ProgramSummary summarize_program(const ModelSource& source) {
  std::string storage;
  const std::string_view bytes = program_bytes(source, storage);
  if (!is_program_desc(bytes)) return summary_of(read_pir_json(bytes, source.program_path));
  return with_program_desc(bytes, source.program_path, [](const ProgramDesc& desc) {
    ProgramSummary summary = summary_of(desc);
    summary.parameters = parameters_of(desc);
    return summary;
  });
}

Model load_model(const ModelSource& source) {
  Program program = read_program(source);
  check_importable(program, source.program_path);
  read_parameters(source, program.parameters);
  return import_program(program, source.program_path);
}

Model load_model(const std::string& model_path, const std::string& params_path) {
  return load_model({.program_path = model_path, .weights_path = params_path});
}

void save_model(const Model& model, const std::string& model_path, const std::string& params_path) {
  const Program program = export_model(model);
  OutputFile program_file(model_path);
  program_file.write(to_pir_json(program));
  program_file.finish();
  if (program.parameters.empty()) {
    program_file.commit();
    // Paddle refuses a weights file beside a program that needs none.
    unlink(params_path.c_str());
    return;
  }
  OutputFile params_file(params_path);
  write_parameters(params_file, program.parameters);
  params_file.finish();
  params_file.commit();
  program_file.commit();
}

Graph with_parameters_as_inputs(const Model& model) {
  Graph graph = model.graph;
  std::unordered_map<const TensorHeader*, size_t> input_of;
  for (const Parameter& parameter : model.parameters) {
    input_of[parameter.tensor.header()] = graph.inputs.size();
    // This value stays only for a parameter that nothing reads.
    graph.inputs.push_back(static_cast<ValueId>(graph.values.size()));
    graph.values.push_back(parameter.tensor.spec());
  }
  graph.constants.clear();
  for (const Constant& constant : model.graph.constants) {
    const auto found = input_of.find(constant.tensor.header());
    if (found == input_of.end()) {
      graph.constants.push_back(constant);
    } else {
      graph.inputs[found->second] = constant.value;
    }
  }
  return graph;
}

std::vector<Spec> declared_specs(const Graph& graph, const std::vector<ValueId>& values) {
  std::vector<Spec> specs;
  for (const ValueId value : values) {
    for (Size& size : specs.emplace_back(graph.spec(value)).shape) {
      if (size.is_symbolic()) size = -1;
    }
  }
  return specs;
}

void check_inputs(std::string_view caller, const Model& model, std::span<const Tensor> inputs) {
  check(inputs.size() == model.input_names.size(), caller, "the model takes ", model.input_names.size(),
        " inputs and got ", inputs.size());
  const std::vector<Spec> specs = declared_specs(model.graph, model.graph.inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = model.input_names[i];
    const Spec& spec = specs[i];
    check(inputs[i].defined(), caller, "input ", name, " was not set");
    check_type(inputs[i].dtype() == spec.dtype, caller, "input ", name, " is ", inputs[i].dtype(),
               " and the model takes ", spec.dtype);
    const auto fits = [](Size size, Size declared) { return declared == -1 || may_equal(size, declared); };
    check(std::ranges::equal(inputs[i].shape(), spec.shape, fits), caller, "input ", name, " is ", inputs[i].shape(),
          " and the model takes ", spec.shape);
  }
}

}  // namespace sampan::formats
