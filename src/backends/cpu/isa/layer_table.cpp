#include "backends/cpu/isa/layers.h"

namespace sampan::cpu::isa {
namespace {

std::unique_ptr<PreparedLayer> prepare(const LayerSpec& spec) { return prepare_dense(spec); }

}  // namespace

const LayerKernels kLayerKernels{.prepare = prepare, .run_chain = run_chain};

}  // namespace sampan::cpu::isa
