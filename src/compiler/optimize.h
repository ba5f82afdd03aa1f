#pragma once

#include "core/device.h"
#include "graph/graph.h"

namespace sampan::compiler {

// A faster graph for the same results, up to rounding, given that its constants never change.
Graph optimize(Graph graph, Device& device);

}  // namespace sampan::compiler
