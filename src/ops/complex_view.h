#pragma once

#include "graph/op.h"
#include "sampan/ops/complex_view.h"

namespace sampan {

extern const Op kAsReal, kAsComplex;

}  // namespace sampan
