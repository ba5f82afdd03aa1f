// Captured graphs and model files.
#include <nanobind/stl/string.h>
#include <nanobind/stl/unordered_map.h>
#include <nanobind/stl/vector.h>

#include "bindings/bind.h"
#include "formats/model.h"
#include "formats/offsets.h"
#include "formats/params_file.h"
#include "graph/open_capture.h"

namespace sampan::python {
namespace {

using formats::Model;

// From os.fsencode, as a path need not be UTF-8.
std::string path_of(const nb::bytes& path) {
  std::string bytes(path.c_str(), path.size());
  check(bytes.find('\0') == std::string::npos, path.c_str(), "the path goes on after a null byte");
  return bytes;
}

Tensors all_defined(Tensors tensors) {
  for (const Tensor& tensor : tensors) check_type(tensor.defined(), "graph", "None stands where a tensor should");
  return tensors;
}

// (name, shape, dtype) for each.
nb::list described(const std::vector<std::string>& names, const std::vector<Spec>& specs) {
  nb::list list;
  for (size_t i = 0; i < names.size(); ++i) {
    list.append(nb::make_tuple(names[i], to_python(specs[i].shape), to_python(specs[i].dtype)));
  }
  return list;
}

Spec input_spec(nb::handle shape, nb::handle dtype) {
  Spec spec{from_python<Shape>(shape, "capture"), from_python<DType>(dtype, "capture")};
  for (Size& size : spec.shape) {
    check(size.value() >= -1, "capture", "an input's shape is ", spec.shape);
    if (size == -1) size = Size::unknown();
  }
  return spec;
}

Graph capture_function(const nb::callable& function, const nb::list& specs) {
  Capture capture;
  nb::list inputs;
  for (const nb::handle pair : specs) inputs.append(to_python(capture.add_input(input_spec(pair[0], pair[1]))));
  return capture.finish(all_defined(from_python<Tensors>(function(*inputs), "capture")));
}

void save_model(const Graph& graph, std::vector<std::string> input_names, const nb::list& parameters,
                const nb::bytes& model_path, const nb::bytes& params_path) {
  check(input_names.size() == graph.inputs.size(), "save_model", "each input needs one name");
  Model model{graph, std::move(input_names), {}, {}};
  for (size_t i = 0; i < graph.outputs.size(); ++i) model.output_names.push_back(text("fetch_name_", i));
  for (const nb::handle pair : parameters) {
    const Tensor tensor = from_python<Tensor>(nb::object(pair[1]), "save_model");
    model.parameters.push_back({.name = nb::cast<std::string>(pair[0]),
                                .spec = tensor.spec(),
                                .trainable = !tensor.stop_gradient(),
                                .tensor = tensor});
  }
  formats::save_model(model, path_of(model_path), path_of(params_path));
}

// The model's parameters become its last inputs, and are returned as (name, tensor, trainable).
nb::tuple load_model(const nb::bytes& model_path, const nb::bytes& params_path) {
  Model model = formats::load_model(path_of(model_path), path_of(params_path));
  formats::remove_offsets(path_of(model_path), model);
  model.graph = with_parameters_as_inputs(model);
  nb::list parameters;
  for (const formats::Parameter& parameter : std::exchange(model.parameters, {})) {
    parameters.append(nb::make_tuple(parameter.name, to_python(parameter.tensor), parameter.trainable));
    model.input_names.push_back(parameter.name);
  }
  return nb::make_tuple(std::move(model), parameters);
}

nb::object run_model(const Model& model, nb::handle inputs) {
  const Tensors tensors = from_python<Tensors>(inputs, "TranslatedLayer");
  check_inputs("TranslatedLayer", model, tensors);
  Tensors outputs = run_graph(model.graph, tensors);
  squeeze_outputs(model, outputs);
  return to_python(outputs);
}

nb::tuple read_tensor_record(const nb::bytes& data, std::string file_name) {
  formats::InputFile file(std::move(file_name), {data.c_str(), data.size()});
  const Tensor tensor = read_record(file);
  return nb::make_tuple(to_python(tensor), static_cast<int64_t>(data.size()) - file.remaining());
}

void bind_graph(nb::module_& module) {
  nb::class_<Graph>(module, "Graph")
      .def("run",
           [](const Graph& graph, nb::handle inputs) {
             return to_python(run_graph(graph, all_defined(from_python<Tensors>(inputs, "Graph.run"))));
           })
      .def_ro("inputs", &Graph::inputs)
      .def_prop_ro("constants", [](const Graph& graph) {
        nb::list tensors;
        for (const Constant& constant : graph.constants) tensors.append(to_python(constant.tensor));
        return tensors;
      });
  module.def("capture", capture_function);
}

// Values are known to Python by their numbers.
void bind_open_capture(nb::module_& module) {
  nb::class_<OpenCapture>(module, "OpenCapture")
      .def(nb::init<>())
      .def("add_input", [](OpenCapture& self, nb::handle shape,
                           nb::handle dtype) { return to_python(self.capture().add_input(input_spec(shape, dtype))); })
      .def("value_of",
           [](OpenCapture& self, nb::handle x) { return self.capture().value_of(from_python<Tensor>(x, "Program")); })
      .def("constants",
           [](OpenCapture& self) {
             nb::dict tensors;
             for (const Constant& constant : self.capture().graph().constants) {
               tensors[nb::int_(constant.value)] = to_python(constant.tensor);
             }
             return tensors;
           })
      .def("cut", [](const OpenCapture& self, const std::vector<ValueId>& outputs, const nb::dict& written,
                     const OpenCapture::Substitutes& substitutes) {
        std::vector<Update> updates;
        for (const auto [target, value] : written)
          updates.push_back({nb::cast<ValueId>(target), nb::cast<ValueId>(value)});
        return self.cut(outputs, updates, substitutes);
      });
  module.def("resume_capture", &OpenCapture::resume, nb::arg().none());
  module.def("in_static_mode", [] { return OpenCapture::current() != nullptr; });
}

void bind_files(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def("run", run_model)
      .def_prop_ro("input_count", [](const Model& model) { return model.input_names.size(); })
      .def_prop_ro("inputs",
                   [](const Model& model) {
                     return described(model.input_names, formats::declared_specs(model.graph, model.graph.inputs));
                   })
      // It never changes.
      .def("__deepcopy__", [](nb::handle self, nb::handle /*memo*/) { return nb::borrow(self); });
  module.def("save_model", save_model);
  module.def("load_model", load_model);
  module.def("read_tensor_record", read_tensor_record);
  module.def("write_tensor_record", [](nb::handle tensor) {
    const std::string record = formats::to_record(from_python<Tensor>(tensor, "save"));
    return nb::bytes(record.data(), record.size());
  });
}

}  // namespace

void bind_models(nb::module_& module) {
  bind_graph(module);
  bind_open_capture(module);
  bind_files(module);
}

}  // namespace sampan::python
