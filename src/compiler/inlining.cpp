#include <algorithm>

#include "compiler/rewrites.h"
#include "graph/capture.h"
#include "ops/detection.h"

namespace sampan::compiler {
namespace {

// Compositions whose bodies hold layers to fuse. Each op in such a body has one output, and none makes a symbol.
constexpr const Op* kInlined[] = {&kDeformConvolution};

}  // namespace

Value inline_body(const Value& y) {
  if (std::ranges::none_of(kInlined, [&](const Op* op) { return y.is(*op); })) return {};
  std::unordered_map<ValueId, Value> values{{kNoValue, {}}};
  Capture capture;
  Tensors stand_ins;
  for (const Value& input : y.inputs()) {
    stand_ins.push_back(input ? capture.add_input(input.spec()) : Tensor());
    values[capture.value_of(stand_ins.back())] = input;
  }
  const Op& op = *y.node()->op;
  const ValueId result = capture.value_of(op.body({op, stand_ins, y.node()->attributes.ref()})[0]);
  const EagerScope eager;
  const Graph& body = capture.graph();
  for (const Constant& constant : body.constants) values[constant.value] = y.editor().constant(constant.tensor);
  for (const Node& node : body.nodes) {
    Values inputs;
    for (const ValueId input : node.inputs) inputs.push_back(values.at(input));
    values[node.outputs[0]] = y.editor().emit(*node.op, inputs, node.attributes.ref(), body.spec(node.outputs[0]));
  }
  return values.at(result);
}

}  // namespace sampan::compiler
