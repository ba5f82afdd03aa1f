#pragma once

#include <optional>

#include "bindings/bind.h"

namespace sampan::python {

// What the Python package defines and hands over. Asking for it completes the package: see NOTE [Lazy package].
struct PackageObjects {
  nb::handle dtypes[kDTypeCount];
  nb::handle to_dtype;
  nb::handle shape_type;
  nb::handle to_tensor;
};
const PackageObjects& package();
void set_package(const PackageObjects& objects);

// Each makes one copy.
Tensor from_numpy(nb::handle array, DType dtype);
nb::object to_numpy(const Tensor& tensor);

// Empty if the object is no tensor, number, size or array.
std::optional<HeldOperand> as_operand(nb::handle object, const char* op);

// Visits the Python objects that only this tensor's history holds.
int traverse_history(const Tensor& tensor, visitproc visit, void* arg);

}  // namespace sampan::python
