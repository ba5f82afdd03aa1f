#pragma once

#include "graph/op.h"

// Nothing writes to a value of a compiled graph, so its views keep the channels-last order that eager ones give up.
namespace sampan::compiler {

// Of an image, be it only a slice of one.
bool has_channels_innermost(const Tensor& x);
// What a view op gives.
Tensor view_of(const Call& call, const Spec& output);

}  // namespace sampan::compiler
