#include "ops/windows.h"

#include <algorithm>

#include "core/tensor_state.h"
#include "graph/apply.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/indexing.h"
#include "sampan/ops/view.h"

namespace sampan {
namespace {

constexpr const char* kName = "as_strided";

template <class Items>
Items spliced(const Items& items, int at, const Items& inserted) {
  Items result(items.begin(), items.begin() + at);
  result.append(inserted.begin(), inserted.end());
  result.append(items.begin() + at + 1, items.end());
  return result;
}

Specs infer_lattice(const Call& call) {
  const Tensor& x = call.input();
  const auto& [axis, sizes, steps, offset] = call.attrs<Lattice>();
  Size lowest = offset, highest = offset;
  for (int i = 0; i < sizes.size(); ++i) {
    check(!known_less(sizes[i], 0), kName, "the shape ", sizes, " has a negative size");
    Size& end = steps[i] < 0 ? lowest : highest;
    end = end + (sizes[i] - 1) * steps[i];
  }
  const Shape shape = spliced(x.shape(), axis, sizes);
  check(element_count(shape) == 0 || (!known_less(lowest, 0) && !known_less(x.size(axis) - 1, highest)), kName,
        "the view reaches from element ", lowest, " to ", highest, ", but there are ", x.size(axis));
  return {{shape, x.dtype()}};
}

Tensor positions(const Lattice& lattice) {
  Tensor result = full({}, lattice.offset, DType::kInt64);
  for (int i = 0; i < lattice.sizes.size(); ++i)
    result = unsqueeze(result, {-1}) + iota(lattice.sizes[i]) * lattice.steps[i];
  return result;
}

// True if each step passes all that the smaller ones reach.
bool is_one_to_one(const Lattice& lattice) {
  for (int i = 0; i < lattice.steps.size(); ++i) {
    Size reach = 0;
    for (int j = 0; j < lattice.steps.size(); ++j) {
      const int64_t step = std::abs(lattice.steps[j]);
      if (j != i && step <= std::abs(lattice.steps[i])) reach = reach + (lattice.sizes[j] - 1) * step;
    }
    if (!known_less(lattice.sizes[i], 2) && !known_less(reach, std::abs(lattice.steps[i]))) return false;
  }
  return true;
}

}  // namespace

const Op kLattice{
    .name = kName,
    .infer = infer_lattice,
    .vjp = [](const Backward& b) -> Grads {
      const auto& lattice = b.attrs<Lattice>();
      return {index_add(zeros(b.input_spec().shape, b.grad().dtype()), positions(lattice), b.grad(), lattice.axis)};
    },
    .view =
        [](const Call& call, const Spec& /*output*/, Placement& placement) {
          const auto& lattice = call.attrs<Lattice>();
          const int64_t stride = placement.strides[lattice.axis];
          Ints strides = lattice.steps;
          for (int i = 0; i < strides.size(); ++i) strides[i] = lattice.sizes[i].value() > 1 ? strides[i] * stride : 1;
          placement.strides = spliced(placement.strides, lattice.axis, strides);
          placement.offset += lattice.offset * stride;
          return true;
        },
    .write_back =
        [](const Call& call, const Tensor& value) {
          const auto& lattice = call.attrs<Lattice>();
          check(is_one_to_one(lattice), kName, "the view's elements may share memory; clone it before writing to it");
          return index_update(call.input(), positions(lattice), value, lattice.axis, Combine::kAssign);
        },
};

Tensor lattice(const Tensor& x, int64_t axis, const Shape& sizes, const Ints& steps, int64_t offset) {
  check(x.rank() > 0, kName, "x has no axes");
  check(sizes.size() == steps.size(), kName, "the shape ", sizes, " and the strides ", steps, " differ in length");
  return apply(kLattice, {x}, Lattice{normalize_axis(kName, axis, x.rank()), sizes, steps, offset});
}

Tensor windows(const Tensor& x, int64_t axis, Size size, int64_t step) {
  const int along = normalize_axis("unfold", axis, x.rank());
  if (x.rank() == 0) return select(windows(flatten(x), 0, size, step), 0, 0);
  check(step > 0, "unfold", "the step must be positive, not ", step);
  check(!known_less(size, 0) && !known_less(x.size(along), size), "unfold", "a window of ", size, " does not fit axis ",
        along, " of ", x.shape());
  return move_axis(lattice(x, along, {(x.size(along) - size) / step + 1, size}, {step, 1}), along + 1, -1);
}

}  // namespace sampan
