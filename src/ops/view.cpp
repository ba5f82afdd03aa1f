#include "ops/view.h"

#include <algorithm>

#include "core/tensor_state.h"
#include "graph/apply.h"
#include "graph/layout.h"
#include "ops/movement.h"

namespace sampan {
namespace {

Specs infer_reshape(const Call& call) {
  const Tensor& x = call.input();
  const Shape& wanted = call.attrs<NewShape>().shape;
  Shape shape = wanted;
  Size* free = nullptr;
  for (Size& size : shape) {
    if (!known_less(size, 0)) continue;
    check(size == -1 && free == nullptr, "reshape", "the shape ", wanted,
          " may have one -1 and no other negative size");
    free = &size;
    size = 1;
  }
  const Size count = element_count(x.shape());
  if (free != nullptr) {
    check(element_count(shape) != 0, "reshape", "the -1 in ", wanted, " could be any size");
    *free = count / element_count(shape);
  }
  check(may_equal(element_count(shape), count), "reshape", "x is ", x.shape(), ", whose ", count,
        " elements do not fit the shape ", wanted);
  return {{shape, x.dtype()}};
}

// Each run of the input's axes that is one even stride can be cut up anew.
bool place_reshape(const Call& call, const Spec& output, Placement& placement) {
  const Ints from = call.input().dims();
  const Ints to = integers(output.shape);
  Ints strides = row_major_strides(to);
  int source = from.contains(0) ? -1 : from.size() - 1;
  int64_t left = 1;
  int64_t stride = 1;
  for (int axis = to.size() - 1; axis >= 0 && !from.contains(0); --axis) {
    for (; left % to[axis] != 0; --source) {
      if (from[source] == 1) continue;
      if (left == 1) stride = placement.strides[source];
      if (placement.strides[source] != stride * left) return false;
      left *= from[source];
    }
    strides[axis] = stride;
    stride *= to[axis];
    left /= to[axis];
  }
  placement.strides = strides;
  return true;
}

Specs infer_broadcast(const Call& call) {
  const Tensor& x = call.input();
  const Shape& shape = call.attrs<NewShape>().shape;
  bool fits = shape.size() >= x.rank() && std::ranges::none_of(shape, [](Size size) { return known_less(size, 0); });
  for (int back = 1; fits && back <= x.rank(); ++back) {
    fits = may_equal(x.size(-back), 1) || may_equal(x.size(-back), shape[shape.size() - back]);
  }
  check(fits, "broadcast_to", "the shape ", x.shape(), " does not broadcast to ", shape);
  element_count(shape);
  return {{shape, x.dtype()}};
}

bool place_broadcast(const Call& call, const Spec& output, Placement& placement) {
  Ints strides(output.shape.size(), 0);
  for (int back = 1; back <= call.input().rank(); ++back) {
    if (call.input().size(-back) != 1)
      strides[strides.size() - back] = placement.strides[placement.strides.size() - back];
  }
  placement.strides = strides;
  return true;
}

template <class Items>
Items permuted(const Items& items, const Ints& axes) {
  Items result;
  for (const int64_t axis : axes) result.push_back(items[axis]);
  return result;
}

Ints inverse(const Ints& permutation) {
  Ints result(permutation.size());
  for (int i = 0; i < permutation.size(); ++i) result[permutation[i]] = i;
  return result;
}

Ints identity_permutation(int rank) {
  Ints axes;
  for (int axis = 0; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

// Where a bound lands on an axis of this size, as in Python's slice.indices.
Size resolve_bound(Size bound, Size size, bool descending) {
  const Size low = descending ? -1 : 0;
  const Size high = size + low;
  if (!bound.is_symbolic() && size.is_symbolic() && std::abs(bound.value()) >= INT32_MAX)
    return bound.value() > 0 ? high : low;
  if (!may_be_less(bound.is_symbolic() ? bound : min(bound, 0), 0)) return min(bound, high);
  if (known_less(bound, 0)) return max(bound + size, low);
  const Size is_negative = min(max(-bound, 0), 1);
  return min(max(bound + is_negative * size, low), high);
}

struct Run {
  Size first;
  Size count;
};

Run resolve(const Range& range, Size size) {
  const bool descending = range.step < 0;
  const Size start = resolve_bound(range.start, size, descending);
  const Size stop = resolve_bound(range.stop, size, descending);
  const Size span = max(descending ? start - stop : stop - start, 0);
  return {start, (span - 1) / std::abs(range.step) + 1};
}

Specs infer_bitcast(const Call& call) {
  const Tensor& x = call.input();
  const DType dtype = call.attrs<Bitcast>().dtype;
  Shape shape = x.shape();
  if (item_size(dtype) == item_size(x.dtype())) return {{shape, dtype}};
  check(x.rank() > 0 && may_equal(shape.back() * item_size(x.dtype()) % item_size(dtype), 0), "view", "x is ",
        x.dtype(), x.shape(), ", whose last axis is not a whole number of ", dtype);
  shape.back() = shape.back() * item_size(x.dtype()) / item_size(dtype);
  return {{shape, dtype}};
}

bool place_bitcast(const Call& call, const Spec& output, Placement& placement) {
  const int from = item_size(call.input().dtype());
  const int to = item_size(output.dtype);
  if (from == to) return true;
  bool fits = (placement.strides.back() == 1 || call.input().dim(-1) == 1) && placement.offset * from % to == 0;
  placement.offset = placement.offset * from / to;
  placement.strides.back() = to;
  for (int64_t& stride : placement.strides) {
    fits = fits && stride * from % to == 0;
    stride = stride * from / to;
  }
  placement.strides.back() = 1;
  return fits;
}

}  // namespace

const Op kReshape{
    .name = "reshape",
    .traits = kMayCopy,
    .infer = infer_reshape,
    .vjp = [](const Backward& b) -> Grads { return {reshape(b.grad(), b.input_spec().shape)}; },
    .view = place_reshape,
    .write_back = [](const Call& call, const Tensor& value) { return reshape(value, call.input().shape()); },
};
Tensor reshape(const Tensor& x, const Shape& shape) { return apply(kReshape, {x}, NewShape{shape}); }

Shape copy_zero_sizes(const Tensor& x, Shape shape) {
  // Paddle takes the zeros as they are if that fits an empty x.
  if (x.shape().contains(0) && !shape.contains(-1)) return shape;
  // The -1 is what the axes that are not copied leave, which is known for an empty batch too.
  Shape from = x.shape();
  Shape to = shape;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == -1) to[axis] = 1;
    if (shape[axis] != 0) continue;
    check(axis < x.rank(), "reshape", "the 0 in ", shape, " copies a size, but x is only ", x.shape());
    shape[axis] = x.size(axis);
    from[axis] = to[axis] = 1;
  }
  if (shape.contains(0) && std::count(shape.begin(), shape.end(), -1) == 1) {
    *std::find(shape.begin(), shape.end(), -1) = element_count(from) / element_count(to);
  }
  return shape;
}

Tensor flatten(const Tensor& x, int64_t first, int64_t last) {
  const int begin = normalize_axis("flatten", first, x.rank());
  const int end = normalize_axis("flatten", last, x.rank()) + 1;
  check(begin < end, "flatten", "the first axis (", first, ") comes after the last (", last, ")");
  if (x.rank() == 0) return reshape(x, {1});
  const Size* sizes = x.shape().begin();
  Shape shape(sizes, sizes + begin);
  shape.push_back(element_count(Shape(sizes + begin, sizes + end)));
  shape.append(sizes + end, x.shape().end());
  return reshape(x, shape);
}

Shape squeezed(const Shape& shape, const Ints& axes) {
  Ints listed;
  for (const int64_t axis : axes) listed.push_back(normalize_axis("squeeze", axis, shape.size()));
  Shape kept;
  for (int axis = 0; axis < shape.size(); ++axis) {
    // An unknown size that is listed is taken to be 1, and the reshape checks it when the model runs.
    const bool drops = axes.empty() ? shape[axis] == 1 : listed.contains(axis) && may_equal(shape[axis], 1);
    if (!drops) kept.push_back(shape[axis]);
  }
  return kept;
}

Tensor squeeze(const Tensor& x, const Ints& axes) { return reshape(x, squeezed(x.shape(), axes)); }

Tensor unsqueeze(const Tensor& x, const Ints& axes) {
  check(x.rank() + axes.size() <= kMaxRank, "unsqueeze", "a tensor may have ", kMaxRank, " axes");
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape.insert(shape.begin() + normalize_axis("unsqueeze", axis, shape.size() + 1), 1);
  return reshape(x, shape);
}

const Op kBroadcast{
    .name = "broadcast_to",
    .infer = infer_broadcast,
    .vjp = [](const Backward& b) -> Grads { return {b.grad()}; },
    .view = place_broadcast,
};
Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : apply(kBroadcast, {x}, NewShape{shape});
}

const Op kTranspose{
    .name = "transpose",
    .infer = [](const Call& call) -> Specs {
      return {{permuted(call.input().shape(), call.attrs<Permutation>().axes), call.input().dtype()}};
    },
    .vjp = [](const Backward& b) -> Grads { return {transpose(b.grad(), inverse(b.attrs<Permutation>().axes))}; },
    .view =
        [](const Call& call, const Spec& /*output*/, Placement& placement) {
          placement.strides = permuted(placement.strides, call.attrs<Permutation>().axes);
          return true;
        },
    .write_back = [](const Call& call,
                     const Tensor& value) { return transpose(value, inverse(call.attrs<Permutation>().axes)); },
};
Tensor transpose(const Tensor& x, const Ints& permutation) {
  check(permutation.size() == x.rank(), "transpose", "x is ", x.shape(), ", so the permutation ", permutation,
        " needs ", x.rank(), " axes");
  return apply(kTranspose, {x}, Permutation{normalize_axes("transpose", permutation, x.rank())});
}

Tensor swap_axes(const Tensor& x, int64_t a, int64_t b) {
  const int first = normalize_axis("transpose", a, x.rank());
  const int second = normalize_axis("transpose", b, x.rank());
  Ints axes = identity_permutation(x.rank());
  if (first != second) std::swap(axes[first], axes[second]);
  return transpose(x, axes);
}

Tensor move_axis(const Tensor& x, int64_t from, int64_t to) {
  const int source = normalize_axis("moveaxis", from, x.rank());
  const int target = normalize_axis("moveaxis", to, x.rank());
  Ints axes = identity_permutation(x.rank());
  if (source != target) {
    axes.erase(axes.begin() + source);
    axes.insert(axes.begin() + target, source);
  }
  return transpose(x, axes);
}

Slice checked_slice(std::string_view op, Ranges ranges, int rank) {
  Ints axes;
  for (const Range& range : ranges) axes.push_back(range.axis);
  check_index(rank > 0 || ranges.empty(), op, "a 0-d tensor has no axis to slice");
  axes = normalize_axes(op, axes, rank);
  for (int i = 0; i < ranges.size(); ++i) {
    check(ranges[i].step != 0, op, "the step must not be 0");
    ranges[i].axis = axes[i];
    ranges[i].step = std::max(ranges[i].step, -Range::kEnd);
  }
  return {ranges};
}

Shape sliced_shape(Shape shape, const Ranges& ranges) {
  for (const Range& range : ranges) shape[range.axis] = resolve(range, shape[range.axis]).count;
  return shape;
}

void place_slice(const Shape& shape, const Ranges& ranges, Placement& placement) {
  for (const Range& range : ranges) {
    const auto [first, count] = resolve(range, shape[range.axis]);
    int64_t& stride = placement.strides[range.axis];
    if (count != 0) placement.offset += first.value() * stride;
    if (count.value() > 1) stride *= range.step;
  }
}

const Op kSlice{
    .name = "slice",
    .infer = [](const Call& call) -> Specs {
      return {{sliced_shape(call.input().shape(), call.attrs<Slice>().ranges), call.input().dtype()}};
    },
    .vjp = [](const Backward& b) -> Grads { return {embed(b.grad(), b.input_spec().shape, b.attrs<Slice>().ranges)}; },
    .view =
        [](const Call& call, const Spec& /*output*/, Placement& placement) {
          place_slice(call.input().shape(), call.attrs<Slice>().ranges, placement);
          return true;
        },
    .write_back = [](const Call& call,
                     const Tensor& value) { return slice_update(call.input(), value, call.attrs<Slice>().ranges); },
};
Tensor slice(const Tensor& x, const Ranges& ranges) {
  return apply(kSlice, {x}, checked_slice("slice", ranges, x.rank()));
}

Tensor select(const Tensor& x, int64_t axis, Size index) {
  check_index(x.rank() > 0, "index", "a 0-d tensor has no axis to index");
  const int along = normalize_axis("index", axis, x.rank());
  const Size size = x.size(along);
  check_index(!known_less(index, -size) && !known_less(size - 1, index), "index", index, " is out of range for axis ",
              along, " of size ", size);
  const Size position = index.is_symbolic() ? index + min(max(-index, 0), 1) * size : index;
  Shape shape = x.shape();
  shape.erase(shape.begin() + along);
  return reshape(slice(x, along, position, position == -1 ? Range::kEnd : position + 1), shape);
}

const Op kBitcast{.name = "bitcast", .traits = kConstant, .infer = infer_bitcast, .view = place_bitcast};
Tensor bitcast(const Tensor& x, DType dtype) {
  check_type(dtype != DType::kBool || x.dtype() == DType::kBool, "view", "not every byte is a bool; use astype");
  return apply(kBitcast, {x}, Bitcast{dtype});
}

bool is_contiguous(const Tensor& x) {
  return !x.has_data() || state_of(x).storage->is_channels_last() || is_row_major(x);
}
Tensor contiguous(const Tensor& x) { return is_contiguous(x) ? x : apply(kClone, {x}); }

}  // namespace sampan
