#pragma once

#include "formats/import_rule.h"
#include "sampan/ops/view.h"

namespace sampan::formats {

// The first operand with its channels on axis 1, and the way back to the operation's layout.
inline Tensor image_of(const Use& op) { return op.is_channels_last() ? move_axis(op.input(), -1, 1) : op.input(); }
inline Tensor in_layout(const Use& op, const Tensor& y) { return op.is_channels_last() ? move_axis(y, 1, -1) : y; }

}  // namespace sampan::formats
