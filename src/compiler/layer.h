#pragma once

#include <optional>

#include "compiler/editor.h"
#include "ops/fused_layers.h"

namespace sampan::compiler {

// A copy of a fused linear or convolution node, to change and emit again. Of a chain it shows the last layer.
class Layer {
 public:
  // Nothing unless y is such a node's result, and has one use.
  static std::optional<Layer> lone(const Value& y);

  Epilogue& epilogue() { return is_linear() ? linear_ : chain_.layers.back().epilogue; }
  Value& weight() { return inputs_[is_linear() ? 1 : inputs_.size() - 2]; }
  Value& bias() { return inputs_[is_linear() ? 2 : inputs_.size() - 1]; }
  Value& residual() { return inputs_[is_linear() ? 3 : ConvolutionChain::kResidual]; }
  int channel_axis() const { return is_linear() ? original_.rank() - 1 : 1; }

  // `factors` has one element, or one for each output channel.
  void scale_weight(const std::vector<float>& factors);
  // None if the change would cost the node its kernel.
  Value emit() const;

 private:
  explicit Layer(const Value& y);
  bool is_linear() const { return original_.is(kFusedLinear); }

  Value original_;
  Values inputs_;
  ConvolutionChain chain_;
  Epilogue linear_;
};

}  // namespace sampan::compiler
