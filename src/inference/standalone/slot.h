#pragma once

#include <string>

#include "paddle/paddle_tensor.h"
#include "sampan/inference.h"

namespace paddle_infer::detail {

// One input or output of a predictor, which its handles share.
struct Slot {
  std::string name;
  sampan::Spec declared;
  // The value's, or that of the value to come.
  sampan::Shape shape = declared.shape;
  sampan::Tensor value{};
  sampan::Lod lod{};
  bool is_external = false;
};

}  // namespace paddle_infer::detail
