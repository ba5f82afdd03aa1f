#pragma once

#include <memory>

#include "graph/fusion.h"

namespace sampan::compiler {

// Elementwise nodes that run in one pass. Only an Executable runs this op.
struct ElementwiseGroup {
  std::shared_ptr<const Fusion> fusion;
};
extern const Op kElementwiseGroup;

}  // namespace sampan::compiler
