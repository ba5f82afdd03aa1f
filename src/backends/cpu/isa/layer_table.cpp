#include "backends/cpu/isa/layers.h"

namespace sampan::cpu::isa {
namespace {

std::unique_ptr<PreparedLayer> prepare(const LayerSpec& spec) {
  if (spec.is_depthwise()) return prepare_depthwise(spec);
  if (!spec.is_pointwise()) return prepare_dense(spec);
  return prepare_pointwise(spec, {spec.weight, 1, spec.window.in_channels / spec.window.groups});
}

}  // namespace

const LayerKernels kLayerKernels{.prepare = prepare, .prepare_linear = prepare_pointwise, .run_chain = run_chain};

}  // namespace sampan::cpu::isa
