// The kinds of prepared layer.
#pragma once

#include "backends/cpu/isa/layer_table.h"

namespace sampan::cpu::isa {

/// The weight is seen as [in_channels / groups, out_channels].
std::unique_ptr<PreparedLayer> prepare_pointwise(const LayerSpec& spec, MatrixView weight);
std::unique_ptr<PreparedLayer> prepare_depthwise(const LayerSpec& spec);
/// Any layer that is neither pointwise nor depthwise.
std::unique_ptr<PreparedLayer> prepare_dense(const LayerSpec& spec);

void run_chain(std::span<ChainLink> links);

}  // namespace sampan::cpu::isa
