#pragma once

#include "graph/op.h"
#include "sampan/ops/sampling.h"

namespace sampan {

// The key, and then the parameters, which have one shape and are float32 or float64; kBinomial's are float64.
extern const Op kPoisson, kBinomial, kStandardGamma;

}  // namespace sampan
