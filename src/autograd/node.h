#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/tensor_state.h"
#include "graph/op.h"
#include "sampan/autograd.h"

namespace sampan {

// What is done with a gradient besides passing it on.
struct Watch {
  std::vector<std::shared_ptr<GradHook>> hooks;
  bool retains = false;
  Tensor grad;
  // The gradient is zeros that nobody has looked at, so they take no memory and the next one is not added to them.
  bool is_zero = false;
};

// A step of the backward pass. Its edges never change, and lead to nodes made before it.
class GradNode : public Chained {
 public:
  struct Output {
    Spec spec;
    std::shared_ptr<Watch> watch;
  };
  using Needs = SmallVector<bool, 8>;

  GradNode();

  // Has a gradient for at least one output. Grad mode is on if the results must be differentiable.
  virtual Grads backward(const Tensors& grads, const Needs& needs) = 0;
  // The part of the first input's gradient that the output's gradient adds to, if that is all `backward` would do.
  virtual Tensor window_of(const Tensor& /*input_grad*/) const { return {}; }
  // Frees what was saved for `backward`.
  virtual void release_saved() {}

  // Records where the gradient of the next input goes, which is nowhere if it needs none.
  void add_input(const Tensor& x);
  // Makes the next output x's history.
  void add_output(const Tensor& x, bool differentiable);
  bool is_leaf() const { return inputs.empty(); }

  const uint64_t sequence;
  SmallVector<Edge, 2> inputs;
  SmallVector<Output, 1> outputs;
};

inline GradNode* node_of(const Edge& edge) { return static_cast<GradNode*>(edge.node.get()); }
// x's history, made now if x is a leaf that has none yet.
const Edge& edge_of(const Tensor& x);

// A tensor's memory, held without its handle so that a node and its outputs form no cycle.
class SavedTensor {
 public:
  SavedTensor() = default;
  explicit SavedTensor(const Tensor& x);

  // In grad mode the result has that history. Throws if the memory was freed or written since.
  Tensor restore(const char* op, const Edge& history) const;
  void release() { memory_ = {}; }

 private:
  Tensor memory_;
  uint64_t version_ = 0;
  bool was_defined_ = false;
};

Ref<GradNode> make_op_node(const Call& call, std::span<const Tensor> outputs);
Ref<GradNode> make_fusion_node(const Call& call, const Fusion& fusion, std::span<const Tensor> outputs);

}  // namespace sampan
