#include "ops/complex_view.h"

#include "core/tensor_state.h"
#include "graph/apply.h"
#include "sampan/ops/elementwise.h"

namespace sampan {

const Op kAsReal{
    .name = "as_real",
    .infer = [](const Call& call) -> Specs {
      const Tensor& x = call.input();
      check_type(is_complex(x.dtype()), "as_real", "x must be complex, not ", x.dtype());
      Shape shape = x.shape();
      shape.push_back(2);
      return {{shape, real_part_of(x.dtype())}};
    },
    .vjp = [](const Backward& b) -> Grads { return {as_complex(b.grad())}; },
    .view =
        [](const Call& /*call*/, const Spec& /*output*/, Placement& placement) {
          for (int64_t& stride : placement.strides) stride *= 2;
          placement.strides.push_back(1);
          placement.offset *= 2;
          return true;
        },
    .write_back = [](const Call& /*call*/, const Tensor& value) { return as_complex(value); },
};
Tensor as_real(const Tensor& x) { return apply(kAsReal, {x}); }

const Op kAsComplex{
    .name = "as_complex",
    .traits = kMayCopy,
    .infer = [](const Call& call) -> Specs {
      const Tensor& x = call.input();
      check(x.rank() > 0 && may_equal(x.size(-1), 2), "as_complex", "x's last size must be 2, but it is ", x.shape());
      return {{Shape(x.shape().begin(), x.shape().end() - 1), promote(x.dtype(), DType::kComplex64)}};
    },
    .vjp = [](const Backward& b) -> Grads { return {as_real(b.grad())}; },
    .view =
        [](const Call& call, const Spec& /*output*/, Placement& placement) {
          bool fits = placement.strides.back() == 1 && placement.offset % 2 == 0;
          placement.strides.pop_back();
          placement.offset /= 2;
          for (int axis = 0; axis < placement.strides.size(); ++axis) {
            fits = fits && (placement.strides[axis] % 2 == 0 || call.input().dim(axis) == 1);
            placement.strides[axis] /= 2;
          }
          return fits;
        },
    .write_back = [](const Call& /*call*/, const Tensor& value) { return as_real(value); },
};
Tensor as_complex(const Tensor& x) {
  check_type(!is_complex(x.dtype()), "as_complex", "the parts must be real, not ", x.dtype());
  return apply(kAsComplex, {cast(x, widened(to_inexact(x).dtype()))});
}

}  // namespace sampan
