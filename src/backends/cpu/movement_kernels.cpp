#include <algorithm>

#include "backends/cpu/kernels.h"
#include "ops/movement.h"

namespace sampan::cpu {
namespace {

bool has_channels_last_storage(const Tensor& x) { return state_of(x).storage->is_channels_last(); }

Tensor window(const Tensor& x, const Ranges& ranges) {
  Placement placement{strides_of(x), 0};
  place_slice(x.shape(), ranges, placement);
  return restride(x, sliced_shape(x.shape(), ranges), placement.strides, x.shape().contains(0) ? 0 : placement.offset);
}

void run_concat(const Call& call, Outputs outputs) {
  attach_storage(outputs[0], std::ranges::any_of(call.inputs, has_channels_last_storage));
  const int axis = call.attrs<Concat>().axis;
  Size start = 0;
  for (const Tensor& part : call.inputs) {
    copy(part, window(outputs[0], {{axis, start, start + part.size(axis)}}));
    start += part.size(axis);
  }
}

void run_split(const Call& call, Outputs outputs) {
  const int axis = call.attrs<Split>().axis;
  Size start = 0;
  for (const Tensor& part : outputs) {
    attach_storage(part, has_channels_last_storage(call.input()));
    copy(window(call.input(), {{axis, start, start + part.size(axis)}}), part);
    start += part.size(axis);
  }
}

void run_slice_update(const Call& call, Outputs outputs) {
  attach_storage(outputs[0], has_channels_last_storage(call.input()));
  copy(call.input(), outputs[0]);
  copy(call.input(1), window(outputs[0], call.attrs<Slice>().ranges));
}

void run_embed(const Call& call, Outputs outputs) {
  const auto& embed = call.attrs<Embed>();
  attach_storage(outputs[0], has_channels_last_storage(call.input()));
  fill(outputs[0], embed.fill);
  copy(call.input(), window(outputs[0], embed.slice.ranges));
}

}  // namespace

Kernels movement_kernels() {
  static const Kernel kernels[] = {
      {&kConcat, run_concat}, {&kSplit, run_split}, {&kSliceUpdate, run_slice_update}, {&kEmbed, run_embed}};
  return kernels;
}

}  // namespace sampan::cpu
