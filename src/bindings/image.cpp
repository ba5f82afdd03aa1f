#include "bindings/bind.h"
#include "sampan/ops/batch_norm.h"
#include "sampan/ops/patches.h"
#include "sampan/ops/pooling.h"
#include "sampan/ops/resample.h"

namespace sampan::python {

using Scales = SmallVector<double, 3>;

template <>
struct FromPython<Scales> {
  static Scales convert(nb::handle object, const char* op) {
    Scales scales;
    for (const nb::handle item : object) scales.push_back(from_python<double>(item, op));
    return scales;
  }
};

namespace {

void bind_pooling(nb::module_& module) {
  bind(module, "max_pool",
       [](const Tensor& x, const Shape& kernel, const Shape& stride, const Shape& before, const Shape& after, bool same,
          bool ceil_mode) {
         const auto [values, indices] = max_pool(x, {kernel, stride, before, after, same, ceil_mode});
         return Tensors{values, indices};
       });
  bind(module, "avg_pool",
       [](const Tensor& x, const Shape& kernel, const Shape& stride, const Shape& before, const Shape& after, bool same,
          bool ceil_mode, bool exclusive) {
         return avg_pool(x, {kernel, stride, before, after, same, ceil_mode, exclusive});
       });
  bind(module, "adaptive_max_pool", [](const Tensor& x, const Shape& size) {
    const auto [values, indices] = adaptive_max_pool(x, size);
    return Tensors{values, indices};
  });
  bind(module, "adaptive_avg_pool", adaptive_avg_pool);
}

void bind_norms(nb::module_& module) {
  bind(module, "batch_norm",
       [](const Tensor& x, const OptionalTensor& mean, const OptionalTensor& variance, const OptionalTensor& weight,
          const OptionalTensor& bias, bool training, double momentum, double epsilon) {
         return training ? batch_norm_training(x, mean, variance, weight, bias, momentum, epsilon)
                         : batch_norm(x, mean, variance, weight, bias, epsilon);
       });
  bind(module, "group_norm",
       [](const Tensor& x, int64_t groups, const OptionalTensor& weight, const OptionalTensor& bias, double epsilon) {
         return group_norm(x, groups, weight, bias, epsilon);
       });
  bind(module, "instance_norm",
       [](const Tensor& x, const OptionalTensor& weight, const OptionalTensor& bias, double epsilon) {
         return instance_norm(x, weight, bias, epsilon);
       });
}

// Modes come as their enumerators' numbers.
void bind_resampling(nb::module_& module) {
  bind(module, "scaled_sizes", scaled_sizes);
  bind(module, "interpolate",
       [](const Tensor& x, const Shape& size, const Scales& scales, int64_t mode, bool align_corners,
          int64_t align_mode, bool antialias) {
         return interpolate(x, {size, scales, static_cast<SampleMode>(mode), align_corners, align_mode, antialias});
       });
  bind(module, "grid_sample",
       [](const Tensor& x, const Tensor& grid, int64_t mode, int64_t padding, bool align_corners) {
         return grid_sample(x, grid, {static_cast<SampleMode>(mode), static_cast<GridPadding>(padding), align_corners});
       });
}

void bind_patches(nb::module_& module) {
  bind(module, "unfold_patches",
       [](const Tensor& x, const Ints& kernel, const Ints& stride, const Ints& padding, const Ints& dilation) {
         return unfold_patches(x, {kernel, stride, padding, dilation});
       });
  bind(module, "fold_patches",
       [](const Tensor& x, const Shape& size, const Ints& kernel, const Ints& stride, const Ints& padding,
          const Ints& dilation) {
         return fold_patches(x, size, {kernel, stride, padding, dilation});
       });
  bind(module, "max_unpool", max_unpool);
  bind(module, "temporal_shift", temporal_shift);
  bind(module, "affine_grid", affine_grid);
}

}  // namespace

void bind_image(nb::module_& module) {
  bind_pooling(module);
  bind_norms(module);
  bind_resampling(module);
  bind_patches(module);
}

}  // namespace sampan::python
