#include "sampan/ops/convolution.h"

#include "bindings/bind.h"

namespace sampan::python {

// From a tuple of the fields, in their order.
template <>
struct FromPython<ConvolutionOptions> {
  static ConvolutionOptions convert(nb::handle fields, const char* op) {
    return {.stride = from_python<Ints>(fields[0], op),
            .padding = from_python<Ints>(fields[1], op),
            .dilation = from_python<Ints>(fields[2], op),
            .groups = from_python<int64_t>(fields[3], op),
            .same_padding = from_python<bool>(fields[4], op),
            .channels_last = from_python<bool>(fields[5], op)};
  }
};

namespace {

template <int kSpatialRank>
void check_rank(const char* suffix, const Tensor& x) {
  if (x.rank() == kSpatialRank + 2) return;
  fail(ErrorKind::kValue, text("conv", kSpatialRank, suffix), "x is ", x.shape(), "; it must have ", kSpatialRank + 2,
       " axes");
}

template <int kSpatialRank>
Tensor conv(const Tensor& x, const Tensor& weight, const OptionalTensor& bias, const ConvolutionOptions& options) {
  check_rank<kSpatialRank>("d", x);
  return convolution(x, weight, bias, options);
}

template <int kSpatialRank>
Tensor conv_transpose(const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
                      const ConvolutionOptions& options, const Ints& output_padding,
                      const std::optional<Shape>& output_size) {
  check_rank<kSpatialRank>("d_transpose", x);
  return convolution_transpose(x, weight, bias, options, output_padding, output_size.value_or(Shape()));
}

}  // namespace

void bind_convolution(nb::module_& module) {
  bind(module, "conv1d", conv<1>);
  bind(module, "conv2d", conv<2>);
  bind(module, "conv3d", conv<3>);
  bind(module, "conv1d_transpose", conv_transpose<1>);
  bind(module, "conv2d_transpose", conv_transpose<2>);
  bind(module, "conv3d_transpose", conv_transpose<3>);
}

}  // namespace sampan::python
