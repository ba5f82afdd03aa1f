#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace sampan {

// While it lives, ops on this thread add nodes to its graph and return tensors without data. Captures nest.
class Capture {
 public:
  // Says which named compositions stay one node. The others are inlined. By default all stay.
  using Keeps = std::function<bool(const Call&)>;

  explicit Capture(Keeps keeps = nullptr);
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  // Null in eager mode.
  static Capture* current();

  // Each `Size::unknown()` becomes a fresh symbol.
  Tensor add_input(Spec spec);
  // Ends the capture, and drops what the outputs and updates do not need.
  Graph finish(std::span<const Tensor> outputs);

  Tensors record(const Call& call);
  // From now on x, which may be a tensor from outside, stands for `value`.
  void replace(const Tensor& x, const Tensor& value);
  // A tensor with data becomes a constant when it is first seen.
  ValueId value_of(const Tensor& x);
  // A new handle for a value.
  Tensor stand_in(ValueId value) const;
  // A fresh symbol for an element of an integer value.
  Size element_symbol(ValueId value, int index);

  // Nodes that are kept apart from the graph, to become a region, and the inputs that were added among them.
  struct Block {
    ValueIds parameters;
    std::vector<Node> nodes;
  };
  // Adds what `trace` records to the block. It sees the values around it, and its own are hidden when it ends.
  void record_into(Block& block, FunctionRef<void()> trace);

  const Graph& graph() const { return graph_; }
  // Null for an input or a constant. Valid until the next op.
  const Node* producer(ValueId value) const;
  // Undefined unless the value is a constant.
  Tensor constant(ValueId value) const;

 private:
  Tensor add_value(Spec spec, Device& device);
  Tensors record_composition(const Call& call, const ValueIds& inputs);
  void add_node(const Call& call, const ValueIds& inputs, const Tensors& outputs);
  void set_producer(const Node& node, int index);
  void close();

  // An input or a constant, and the value that writes have made of it.
  struct Source {
    Tensor tensor;
    ValueId original = kNoValue;
    ValueId latest = kNoValue;
  };

  Graph graph_;
  Keeps keeps_;
  uint64_t id_;
  Capture* outer_;
  bool open_ = true;
  std::vector<Source> sources_;
  std::unordered_map<const TensorHeader*, size_t> source_of_tensor_;
  std::unordered_map<ValueId, size_t> source_of_value_;
  std::vector<int> producers_;
  // The first value of the innermost block that is being recorded.
  ValueId block_start_ = kNoValue;
};

// While it lives, ops on this thread run at once, even inside a capture.
class EagerScope {
 public:
  EagerScope();
  EagerScope(const EagerScope&) = delete;
  EagerScope& operator=(const EagerScope&) = delete;
  ~EagerScope();

 private:
  Capture* suspended_;
};

// x with data. Under capture that is possible when x depends on constants alone; otherwise the error names `reader`.
Tensor materialize(const Tensor& x, std::string_view reader);

}  // namespace sampan
