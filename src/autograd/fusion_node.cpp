#include "autograd/fusion_derivative.h"
#include "autograd/node.h"
#include "graph/apply.h"
#include "graph/history.h"

namespace sampan {
namespace {

using Kind = FusionDerivative::Argument::Kind;

uint64_t bit(int index) { return uint64_t{1} << index; }

// The backward step of an elementwise op: all its gradients, summed down to their inputs' shapes, in one pass.
class FusionNode final : public GradNode {
 public:
  FusionNode(const Call& call, const Fusion& fusion, std::span<const Tensor> results)
      : name_(call.op.name),
        fusion_(fusion),
        space_(&call.op == &kFused ? call.attrs<Fused>().space : results[0].shape()),
        saved_inputs_(call.input_count()) {
    check(call.input_count() < 64, name_, "this order of derivative is too high");
    uint64_t needed = 0;
    for (int i = 0; i < call.input_count(); ++i) needed |= requires_grad(call.input(i)) ? bit(i) : 0;
    for (const auto [kind, index] : derivative_of(fusion, needed, bit(fusion.output_count()) - 1).arguments) {
      if (kind == Kind::kInput) saved_inputs_[index] = SavedTensor(call.input(index));
      if (kind == Kind::kOutput) saved_output_ = SavedTensor(results[0]);
    }
  }

  const char* name() const override { return name_; }

  Grads backward(const Tensors& grads, const Needs& needs) override {
    uint64_t needed = 0;
    uint64_t seeded = 0;
    for (int i = 0; i < needs.size(); ++i) needed |= needs[i] ? bit(i) : 0;
    for (int i = 0; i < grads.size(); ++i) seeded |= grads[i].defined() ? bit(i) : 0;

    Grads result(inputs.size());
    const FusionDerivative* derivative = &derivative_of(fusion_, needed, seeded);
    uint64_t left = 0;
    for (const auto [input, same_as_grad] : derivative->results) {
      if (same_as_grad >= 0 && input_shape(input) == space_ && grads[same_as_grad].shape() == space_) {
        result[input] = grads[same_as_grad];
      } else {
        left |= bit(input);
      }
    }
    if (left == 0) return result;
    if (left != needed) derivative = &derivative_of(fusion_, left, seeded);

    Tensors arguments;
    for (const auto [kind, index] : derivative->arguments) {
      if (kind == Kind::kGrad) arguments.push_back(grads[index]);
      if (kind == Kind::kInput) arguments.push_back(saved_inputs_[index].restore(name_, inputs[index]));
      if (kind == Kind::kOutput) arguments.push_back(saved_output_.restore(name_, {Ref<Chained>(this), 0}));
    }
    Fused fused{&derivative->fusion, space_, {}};
    for (const FusionDerivative::Result& wanted : derivative->results)
      fused.output_shapes.push_back(input_shape(wanted.input));
    Tensors computed = apply_all(kFused, arguments, fused);
    for (int i = 0; i < computed.size(); ++i) result[derivative->results[i].input] = std::move(computed[i]);
    return result;
  }

  void release_saved() override {
    for (SavedTensor& saved : saved_inputs_) saved.release();
    saved_output_.release();
  }

 private:
  const Shape& input_shape(int index) const { return node_of(inputs[index])->outputs[inputs[index].output].spec.shape; }

  const char* name_;
  const Fusion& fusion_;
  Shape space_;
  SmallVector<SavedTensor, 2> saved_inputs_;
  SavedTensor saved_output_;
};

}  // namespace

Ref<GradNode> make_fusion_node(const Call& call, const Fusion& fusion, std::span<const Tensor> outputs) {
  return make_ref<FusionNode>(call, fusion, outputs);
}

}  // namespace sampan
