#include "compiler/optimize.h"

#include "compiler/rewrites.h"

namespace sampan::compiler {
namespace {

constexpr Rewrite kSimplify[] = {
    drop_identity,  join_views,     join_affines,        pad_in_convolution, recognize_activation,
    recognize_norm, fold_into_norm, recognize_attention, factor_gate,        inline_body,
};
constexpr Rewrite kFuseLayers[] = {
    drop_identity, join_views,        make_convolution_planar, start_convolution, start_linear,
    absorb_affine, absorb_activation, absorb_residual,         move_before_view,
};
// After the layers are whole, since the device judges a chain by all of it.
constexpr Rewrite kFuseImages[] = {pool_before_widening, absorb_gate, extend_chain, merge_images};
constexpr Rewrite kFuseElementwise[] = {group_elementwise};

}  // namespace

Graph optimize(Graph graph, Device& device) {
  Editor editor(std::move(graph), device);
  editor.rewrite(kSimplify);
  editor.rewrite(kFuseLayers);
  editor.rewrite(kFuseImages);
  editor.rewrite(kFuseElementwise);
  return editor.finish();
}

}  // namespace sampan::compiler
