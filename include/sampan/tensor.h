#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "sampan/dtype.h"
#include "sampan/error.h"
#include "sampan/ref.h"
#include "sampan/scalar.h"
#include "sampan/size.h"

namespace sampan {

class Device;

struct Spec {
  Shape shape;
  DType dtype = DType::kFloat32;
  // See NOTE [Lists] in ops/list.h.
  bool is_list = false;

  friend bool operator==(const Spec&, const Spec&) = default;
};

// The part of a tensor's state (core/tensor_state.h) that is read inline.
struct TensorHeader : RefCounted {
  Spec spec;
  bool stop_gradient = true;
};

// A stable handle: copies are the same tensor, and see in-place writes and replaced storage.
// A default-made tensor is undefined, and stands for an optional argument that was left out.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(Ref<TensorHeader> header) : header_(std::move(header)) {}

  bool defined() const { return static_cast<bool>(header_); }
  bool is(const Tensor& other) const { return header_ == other.header_; }
  TensorHeader* header() const { return header_.get(); }

  const Spec& spec() const { return header_->spec; }
  const Shape& shape() const { return header_->spec.shape; }
  DType dtype() const { return header_->spec.dtype; }
  int rank() const { return shape().size(); }
  // A negative axis counts from the end. It is not checked: see `normalize_axis`.
  Size size(int64_t axis) const { return shape()[axis < 0 ? axis + rank() : axis]; }
  // These three throw on symbolic sizes, so they are for kernels.
  int64_t dim(int64_t axis) const { return size(axis).value(); }
  Ints dims() const { return integers(shape()); }
  int64_t numel() const { return element_count(shape()).value(); }
  Device& device() const;
  // False for the stand-ins that flow through a capture.
  bool has_data() const;

  bool stop_gradient() const { return header_->stop_gradient; }
  void set_stop_gradient(bool stop) const;
  // The same memory under a new handle with no history.
  Tensor detach() const;

 private:
  Ref<TensorHeader> header_;
};

using Tensors = SmallVector<Tensor, 4>;

// Uninitialised row-major memory, on the current device.
Tensor empty(const Shape& shape, DType dtype);
// Copies row-major host memory in and out.
Tensor from_host(const void* data, const Shape& shape, DType dtype);
void copy_to_host(const Tensor& x, void* data);
// A 0-d tensor with data, even under capture.
Tensor scalar_tensor(const Scalar& value, DType dtype);
// The value of a tensor of one element.
Scalar item(const Tensor& x);

template <class T>
Tensor from_vector(const std::vector<T>& values, const Shape& shape) {
  check(element_count(shape) == values.size(), "from_vector", values.size(), " values do not fill ", shape);
  return from_host(values.data(), shape, dtype_of<T>());
}

template <class T>
std::vector<T> to_vector(const Tensor& x) {
  check_type(x.dtype() == dtype_of<T>(), "to_vector", "x is ", x.dtype(), ", not ", dtype_of<T>());
  std::vector<T> values(static_cast<size_t>(x.numel()));
  copy_to_host(x, values.data());
  return values;
}

// A tensor, a number or a size, borrowed for one call. A number takes the dtype of the tensors beside it.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(const Scalar& number) : number_(number) {}
  template <class Number>
  requires std::is_arithmetic_v<Number> Operand(Number number) : number_(number) {}
  Operand(Size size) : number_(size.is_symbolic() ? 0 : size.value()), size_(size) {}

  const Tensor* tensor() const { return tensor_; }
  const Scalar& number() const { return number_; }
  bool is_symbolic() const { return size_.is_symbolic(); }
  Size size() const { return size_; }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar number_;
  Size size_;
};

}  // namespace sampan
