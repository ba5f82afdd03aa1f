#pragma once

#include <string>
#include <vector>

#include "formats/program.h"
#include "graph/graph.h"

namespace sampan::formats {

// A graph with the names that a model file gives its parts.
struct Model {
  Graph graph;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  // Their tensors are among the graph's constants, unless it does not use them.
  std::vector<Parameter> parameters;
};

// A program with no parameters needs no file at `params_path`.
Model load_model(const std::string& model_path, const std::string& params_path);
// Neither file is replaced until both are written.
void save_model(const Model& model, const std::string& model_path, const std::string& params_path);

// The graph with the parameters as further inputs, for a caller that trains or replaces them.
Graph with_parameters_as_inputs(const Model& model);
// With -1 for each symbolic size.
std::vector<Spec> declared_specs(const Graph& graph, const std::vector<ValueId>& values);
// Refuses inputs of the wrong number, dtype or shape, by name.
void check_inputs(std::string_view caller, const Model& model, std::span<const Tensor> inputs);

}  // namespace sampan::formats
