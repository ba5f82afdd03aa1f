#pragma once

#include <span>

#include "core/device.h"
#include "core/tensor_state.h"
#include "graph/op.h"

namespace sampan::cpu {

// Each output has its spec, and gets its memory from `allocate` or `allocate_channels_last`.
using Outputs = std::span<const Tensor>;

// A kernel never calls an op. Its inputs may have any strides, and may be empty.
struct Kernel {
  const Op* op = nullptr;
  void (*run)(const Call&, Outputs) = nullptr;
  // Null means every call. A composition whose call is not accepted runs as its body.
  bool (*accepts)(const Call&) = nullptr;
  // In place of `run`, for an op that only compiled graphs hold. See Device::prepare.
  std::unique_ptr<PreparedKernel> (*prepare)(const Call&) = nullptr;
};
using Kernels = std::span<const Kernel>;

inline bool first_input_is_float32(const Call& call) { return call.input().dtype() == DType::kFloat32; }

// For a composition with no derivative of its own, whose backward pass would have to run the body after all.
bool is_float32_without_gradient(const Call& call);

// Copies, casts and broadcasts between any strides, on the thread pool. The target has its memory.
void copy(const Tensor& source, const Tensor& target);
// Reduces the axes that have size 1 in the target.
void reduce_into(const Tensor& x, const Tensor& target, Reducer reducer);
void fill(const Tensor& target, const Scalar& value);
// x itself if it is already dense in that order and has that dtype, or else such a copy.
Tensor row_major(const Tensor& x);
Tensor row_major(const Tensor& x, DType dtype);
Tensor channels_last(const Tensor& x);

}  // namespace sampan::cpu
