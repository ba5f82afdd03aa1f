#pragma once

#include <initializer_list>
#include <span>

#include "graph/op.h"

namespace sampan {

// Every op passes through here: into the capture if there is one, or else to the device and then autograd.
Tensors apply_all(const Op& op, std::span<const Tensor> inputs, AttributesRef attributes = {});

inline Tensors apply_all(const Op& op, std::initializer_list<Tensor> inputs, AttributesRef attributes = {}) {
  return apply_all(op, std::span(inputs.begin(), inputs.size()), attributes);
}

// Returns the first output. An object, so that a call can never mean std::apply.
inline constexpr struct {
  Tensor operator()(const Op& op, std::span<const Tensor> inputs, AttributesRef attributes = {}) const {
    return std::move(apply_all(op, inputs, attributes)[0]);
  }
  Tensor operator()(const Op& op, std::initializer_list<Tensor> inputs, AttributesRef attributes = {}) const {
    return std::move(apply_all(op, inputs, attributes)[0]);
  }
} apply;

// Runs an elementwise op outside autograd, writing its outputs into `targets`, which may be among its inputs.
void apply_into(const Op& op, std::span<const Tensor> inputs, std::span<const Tensor> targets);

// The outputs' specs, by the op's shape rule.
Specs infer(const Call& call);

// A copy on that device, without history; x itself if it is there.
Tensor to_device(const Tensor& x, Device& device);

// A language binding sets this, to let its other threads run while a large kernel does.
using LongCall = void (*)(FunctionRef<void()> kernel);
void set_long_call(LongCall wrapper);

}  // namespace sampan
