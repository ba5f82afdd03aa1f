#include "graph/fusion.h"

#include "graph/apply.h"
#include "graph/capture.h"
#include "graph/layout.h"

namespace sampan {
namespace {

Graph trace(Capture& capture, std::span<const DType> dtypes, FunctionRef<Tensors(const Tensors&)> function) {
  Tensors inputs;
  for (const DType dtype : dtypes) inputs.push_back(capture.add_input({{}, dtype}));
  return capture.finish(function(inputs));
}

Graph primitives_of(const Graph& graph) {
  SmallVector<DType> dtypes;
  for (const ValueId input : graph.inputs) dtypes.push_back(graph.spec(input).dtype);
  Capture capture([](const Call&) { return false; });
  return trace(capture, dtypes, [&](const Tensors& inputs) { return run_graph(graph, inputs); });
}

}  // namespace

Fusion::~Fusion() {
  for (const Compiled* compiled = compiled_; compiled != nullptr;) delete std::exchange(compiled, compiled->next);
}

const Fusion& Fusion::of(const Call& call) {
  const auto matches = [&](const Fusion& fusion) {
    const Graph& graph = fusion.graph_;
    if (graph.inputs.size() != call.inputs.size()) return false;
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (graph.spec(graph.inputs[i]).dtype != call.inputs[i].dtype()) return false;
    }
    return &call.op != &kCast || fusion.output_dtype(0) == call.attrs<Cast>().dtype;
  };
  return find_or_add<Fusion>(call.op.fusions, matches, [&] {
    SmallVector<DType> dtypes;
    for (const Tensor& input : call.inputs) dtypes.push_back(input.dtype());
    Capture capture;
    return new Fusion(
        trace(capture, dtypes, [&](const Tensors& inputs) { return apply_all(call.op, inputs, call.attributes); }),
        true);
  });
}

const FusedKernel* Fusion::kernel(Device& device) const {
  const auto matches = [&](const Compiled& compiled) { return compiled.device == &device; };
  const auto compile = [&] { return new Compiled{&device, device.compile(primitives_of(graph_))}; };
  return find_or_add<Compiled>(compiled_, matches, compile).kernel.get();
}

const Op kFused{
    .name = "fused",
    .infer =
        [](const Call& call) {
          const auto& fused = call.attrs<Fused>();
          Specs specs;
          for (const Shape& shape : fused.output_shapes)
            specs.push_back({shape, fused.fusion->output_dtype(specs.size())});
          return specs;
        },
};

}  // namespace sampan
