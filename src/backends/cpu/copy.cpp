#include "backends/cpu/kernels.h"
#include "backends/cpu/runs.h"
#include "graph/fusion.h"
#include "graph/layout.h"

namespace sampan::cpu {
namespace {

const FusedKernel& cast_kernel(const Tensor& source, DType dtype) {
  const Cast cast{dtype};
  return *Fusion::of({kCast, {&source, 1}, cast}).kernel(host_device());
}

}  // namespace

void copy_rows(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride, int64_t rows,
               int64_t bytes) {
  const auto copy_each = [=](auto copy_row) {
    for (int64_t row = 0; row < rows; ++row) copy_row(to + row * to_stride, from + row * from_stride);
  };
  if (bytes == 1) return copy_each([](std::byte* target, const std::byte* source) { *target = *source; });
  if (bytes == 2) return copy_each([](std::byte* target, const std::byte* source) { std::memcpy(target, source, 2); });
  if (bytes == 4) return copy_each([](std::byte* target, const std::byte* source) { std::memcpy(target, source, 4); });
  with_run_copier(bytes, copy_each);
}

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
