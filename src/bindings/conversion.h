#pragma once

#include <optional>

#include "bindings/bind.h"

namespace sampan::python {

// What the Python package defines and hands over at import.
struct PackageObjects {
  nb::handle dtypes[kDTypeCount];
  nb::handle to_dtype;
  nb::handle shape_type;
  nb::handle to_tensor;
};
PackageObjects& package();

// Empty if the object is no tensor, number, size or array.
std::optional<HeldOperand> as_operand(nb::handle object, const char* op);

// Visits the Python objects that only this tensor's history holds.
int traverse_history(const Tensor& tensor, visitproc visit, void* arg);

}  // namespace sampan::python
