#include "formats/model.h"

#include <unistd.h>

#include <algorithm>
#include <unordered_map>

#include "formats/exporter.h"
#include "formats/importer.h"
#include "formats/params_file.h"
#include "formats/pir_json.h"

namespace sampan::formats {

Model load_model(const std::string& model_path, const std::string& params_path) {
  Program program = read_pir_json(model_path);
  check_importable(program, model_path);
  if (!program.parameters.empty()) {
    check(!params_path.empty(), model_path, "it has parameters, and no weights file was named");
    read_parameters(params_path, model_path, program.parameters);
  }
  return import_program(program, model_path);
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
