#pragma once

#include "graph/op.h"
#include "sampan/ops/activation.h"

// Elementwise compositions. Their inputs are the public functions' arguments, with numbers as 0-d tensors.
namespace sampan {

extern const Op kRelu, kRelu6, kLeakyRelu, kElu, kGelu, kGeluTanh, kSilu, kMish, kSoftplus, kLogSigmoid;
extern const Op kHardsigmoid, kHardswish;

}  // namespace sampan
