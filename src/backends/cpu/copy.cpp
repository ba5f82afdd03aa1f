#include "backends/cpu/kernels.h"
#include "graph/fusion.h"
#include "graph/layout.h"

namespace sampan::cpu {
namespace {

const FusedKernel& cast_kernel(const Tensor& source, DType dtype) {
  const Cast cast{dtype};
  return *Fusion::of({kCast, {&source, 1}, cast}).kernel(host_device());
}

}  // namespace

void reduce_into(const Tensor& x, const Tensor& target, Reducer reducer) {
  cast_kernel(x, target.dtype()).run(x.dims(), {&x, 1}, {&target, 1}, reducer);
}

void copy(const Tensor& source, const Tensor& target) {
  cast_kernel(source, target.dtype()).run(target.dims(), {&source, 1}, {&target, 1}, Reducer::kSum);
}

void fill(const Tensor& target, const Scalar& value) { copy(scalar_tensor(value, target.dtype()), target); }

Tensor row_major(const Tensor& x) { return row_major(x, x.dtype()); }

Tensor row_major(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype && is_row_major(x)) return x;
  Tensor dense = make_tensor({x.shape(), dtype}, host_device());
  allocate(dense);
  copy(x, dense);
  return dense;
}

Tensor channels_last(const Tensor& x) {
  if (is_channels_last(x)) return x;
  Tensor dense = make_tensor(x.spec(), host_device());
  allocate_channels_last(dense);
  copy(x, dense);
  return dense;
}

}  // namespace sampan::cpu
