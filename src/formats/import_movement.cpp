// Operations that move elements in a fixed pattern, and those on lists.
#include <algorithm>

#include "core/symbolic.h"
#include "formats/import_rule.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/list.h"
#include "sampan/ops/movement.h"
#include "sampan/ops/rearrange.h"
#include "sampan/ops/reduction.h"

namespace sampan::formats {
namespace {

// Paddle's stand-in for a bound that was left out.
constexpr int64_t kOpenBound = std::numeric_limits<int32_t>::max();

Tensor identity(const Tensor& x) { return x; }

Tensors combine(const Use& op) {
  Tensors parts;
  for (int i = 0; i < op.operand_count(); ++i) parts.push_back(op.input(i));
  return parts;
}

Tensor list_element(const Use& op) {
  const int64_t index = op.integer("index");
  check(index >= 0 && index < op.list().size(), "builtin.slice", "the list has no element ", index);
  return op.list()[index];
}

// Whether only the data tells each size. One may then turn out to be a -1 or a 0 that stands for another size.
bool is_read_from_data(const Shape& shape) {
  return !shape.empty() && std::ranges::all_of(shape, [](Size size) {
    const std::vector<Term> terms = terms_of(size);
    return terms.size() == 1 && terms[0].factors.size() == 1 && terms[0].factors[0].kind == Atom::Kind::kSignedSymbol;
  });
}

Shape resolved_by_data(const Tensor& x, const Shape& shape) {
  Shape own = x.shape();
  own.resize(shape.size(), 0);
  const Tensor wanted = from_sizes(shape), sizes = where(equal(wanted, 0), from_sizes(own), wanted);
  return to_sizes(where(equal(sizes, -1), floor_divide(element_count(x.shape()), maximum(-prod(sizes), 1)), sizes));
}

Tensor import_expand(const Use& op) {
  const Shape shape = op.sizes(1);
  if (!is_read_from_data(shape) || shape.size() < op.input().rank()) return expand(op.input(), shape);
  Shape own(shape.size() - op.input().rank(), 1);
  own.append(op.input().shape().begin(), op.input().shape().end());
  const Tensor wanted = from_sizes(shape);
  return expand(op.input(), to_sizes(where(equal(wanted, -1), from_sizes(own), wanted)));
}

// A 0 copies a size, unless x is empty and the 0 is needed to say so.
Tensor import_reshape(const Use& op) {
  const Shape shape = op.sizes(1);
  if (is_read_from_data(shape)) return reshape(op.input(), resolved_by_data(op.input(), shape));
  const bool is_literal = element_count(op.input().shape()) == 0 && !shape.contains(-1);
  return reshape(op.input(), is_literal ? shape : copy_zero_sizes(op.input(), shape));
}

// Operands `first` and on hold the starts, the ends and perhaps the steps.
Ranges ranges_of(const Use& op, int first) {
  const Ints axes = op.integers("axes");
  const Shape starts = op.sizes(first), stops = op.sizes(first + 1);
  const Ints steps = op.has(first + 2) ? op.integers(first + 2) : Ints(axes.size(), 1);
  check(starts.size() == axes.size() && stops.size() == axes.size() && steps.size() == axes.size(), "slice",
        "the axes ", axes, " do not match the starts ", starts, ", ends ", stops, " and steps ", steps);
  Ranges ranges;
  for (int i = 0; i < axes.size(); ++i) {
    Size stop = stops[i];
    if (stop == kOpenBound) stop = Range::kEnd;
    // As Paddle 2 wrote x[::-1]. Read as in Python it would always be empty.
    if (steps[i] < 0 && stop == -1 && starts[i] == kOpenBound) stop = -Range::kEnd;
    ranges.push_back({axes[i], starts[i], stop, steps[i]});
  }
  return ranges;
}

// On an axis that is dropped, the start is an index.
Tensor import_slice(const Use& op) {
  const int rank = op.input().rank();
  const Ints dropped = normalize_axes("slice", op.has("decrease_axis") ? op.integers("decrease_axis") : Ints(), rank);
  if (op.input().spec().is_list && !op.has(3)) {
    return dropped.empty() ? list_slice(op.input(), op.size(1), op.size(2)) : list_read(op.input(), op.size(1));
  }
  Ranges kept, indices;
  for (Range range : ranges_of(op, 1)) {
    range.axis = normalize_axis("slice", range.axis, rank);
    (dropped.contains(range.axis) ? indices : kept).push_back(range);
  }
  std::ranges::sort(indices, std::greater(), &Range::axis);
  Tensor y = kept.empty() ? op.input() : slice(op.input(), kept);
  for (const Range& index : indices) y = select(y, index.axis, index.start);
  return y;
}

// The value broadcasts to the slice as it is after its indexed axes are dropped and new ones are inserted.
Tensor set_value(const Use& op, const Tensor& value, int first_bound) {
  const Tensor& x = op.input();
  const Ints dropped = op.integers("decrease_axes");
  Ranges ranges = ranges_of(op, first_bound);
  for (Range& range : ranges) {
    if (dropped.contains(range.axis) && range.start == -1) range.stop = Range::kEnd;
  }
  const Tensor region = slice(x, ranges);
  Tensor seen = dropped.empty() ? region : squeeze(region, dropped);
  if (const Ints inserted = op.integers("none_axes"); !inserted.empty()) seen = unsqueeze(seen, inserted);
  Tensor source = cast(value, x.dtype());
  while (source.rank() > seen.rank() && source.size(0) == 1) source = squeeze(source, {0});
  return slice_update(x, reshape(broadcast_to(source, seen.shape()), region.shape()), ranges);
}

Tensor set_listed_value(const Use& op) {
  Tensors elements;
  for (const Scalar& number : op.numbers("values")) elements.push_back(scalar_tensor(number, op.input().dtype()));
  return set_value(op, elements.size() == 1 ? elements[0] : reshape(stack(elements), op.integers("shape")), 1);
}

Size axis_size(const char* op, const Tensor& x, int64_t axis) {
  check(x.rank() > 0, op, "x has no axes");
  return x.size(normalize_axis(op, axis, x.rank()));
}

int list_length(const char* op, int64_t length) {
  check(length > 0 && length <= kMaxListLength, op, "it makes ", length, " parts; the limit is ", kMaxListLength);
  return static_cast<int>(length);
}

Tensors split_with_num(const Use& op) {
  const int count = list_length("split", op.integer("num"));
  const int64_t axis = op.integer(1);
  return split(op.input(), Shape(count, axis_size("split", op.input(), axis) / count), axis);
}

Tensors unbind(const Use& op) {
  const int64_t axis = op.integer("axis");
  const Size size = axis_size("unbind", op.input(), axis);
  const int count = list_length("unbind", size.is_symbolic() && op.has("num") ? op.integer("num") : size.value());
  Tensors parts;
  for (int i = 0; i < count; ++i) parts.push_back(select(op.input(), axis, i));
  return parts;
}

Tensors broadcast_together(Tensors parts) {
  Shape shape;
  for (const Tensor& part : parts) shape = broadcast_shapes("broadcast_tensors", shape, part.shape());
  for (Tensor& part : parts) part = expand(part, shape);
  return parts;
}

Tensors meshgrid(const Use& op) {
  Tensors lines = op.list();
  for (int i = 0; i < lines.size(); ++i) {
    Shape shape(lines.size() - i, 1);
    shape[0] = -1;
    lines[i] = reshape(lines[i], shape);
  }
  return broadcast_together(lines);
}

Tensor expand_as(const Use& op) {
  return expand(op.input(), op.has(1) ? op.input(1).shape() : Shape(op.integers("target_shape")));
}

Tensor diag(const Use& op) {
  if (op.input().rank() == 2) return diagonal(op.input(), op.integer("offset"));
  return diag_embed(reshape(op.input(), {-1}), op.integer("offset"), -2, -1, op.number("padding_value"));
}

Tensor import_pad(const Use& op) {
  const Ints paddings = op.integers("paddings");
  check(paddings.size() == 2 * op.input().rank(), "pad", "paddings ", paddings, " do not fit ", op.input().shape());
  Shape before, after;
  for (int i = 0; i < paddings.size(); ++i) (i % 2 == 0 ? before : after).push_back(paddings[i]);
  return pad(op.input(), before, after, op.has(1) ? op.number(1) : op.number("pad_value"));
}

// The paddings start at the last spatial axis.
Tensor pad3d(const Use& op) {
  const Shape paddings = op.sizes(1);
  check(paddings.size() == 6 && op.input().rank() == 5, "pad3d", "paddings ", paddings, " do not fit ",
        op.input().shape());
  Shape before(5, 0), after(5, 0);
  for (int i = 0; i < 6; ++i) (i % 2 == 0 ? before : after)[(op.is_channels_last() ? 3 : 4) - i / 2] = paddings[i];
  const int mode = op.choice("mode", {"reflect", "replicate", "circular", "constant"});
  if (op.string("mode") == "constant") return pad(op.input(), before, after, op.number("pad_value"));
  return pad(op.input(), before, after, static_cast<Border>(mode));
}

// A size of -1 reaches the end.
Tensor crop(const Use& op) {
  const Shape sizes = op.sizes(1), offsets = op.sizes(2);
  check(sizes.size() == op.input().rank() && offsets.size() == sizes.size(), "crop", "x is ", op.input().shape(),
        ", which does not fit the shape ", sizes, " and the offsets ", offsets);
  Ranges ranges;
  for (int i = 0; i < sizes.size(); ++i) {
    ranges.push_back({i, offsets[i], sizes[i] == -1 ? Range::kEnd : offsets[i] + sizes[i]});
  }
  return slice(op.input(), ranges);
}

constexpr ImportRule kRules[] = {
    {"builtin.combine", combine},
    {"builtin.split", [](const Use& op) { return op.list(); }},
    {"builtin.slice", list_element},
    {"assign", identity},
    {"memcpy", identity},
    {"memcpy_d2h", identity},
    {"memcpy_h2d", identity},
    {"depend", identity},
    {"share_data", [](const Tensor& x) { return stop_gradient(x); }},

    {"reshape", import_reshape},
    {"flatten", [](const Use& op) { return flatten(op.input(), op.integer("start_axis"), op.integer("stop_axis")); }},
    {"squeeze", [](const Use& op) { return squeeze(op.input(), op.integers(1)); }},
    {"unsqueeze", [](const Use& op) { return unsqueeze(op.input(), op.integers(1)); }},
    {"transpose", [](const Use& op) { return transpose(op.input(), op.integers("perm")); }},
    {"slice", import_slice},
    {"strided_slice", import_slice},
    {"crop", crop},
    {"set_value", set_listed_value},
    {"set_value_with_tensor", [](const Use& op) { return set_value(op, op.input(1), 2); }},

    {"concat", [](const Use& op) { return concat(op.list(), op.integer(1)); }},
    {"stack", [](const Use& op) { return stack(op.list(), op.integer("axis")); }},
    {"split", [](const Use& op) { return split(op.input(), op.sizes(1), op.integer(2)); }},
    {"split_with_num", split_with_num},
    {"unbind", unbind},
    {"unstack", unbind},
    {"expand", import_expand},
    {"expand_as", expand_as},
    {"broadcast_tensors", [](const Use& op) { return broadcast_together(op.list()); }},
    {"meshgrid", meshgrid},
    {"tile", [](const Use& op) { return tile(op.input(), op.sizes(1)); }},

    {"flip", [](const Use& op) { return flip(op.input(), op.integers("axis")); }},
    {"reverse", [](const Use& op) { return flip(op.input(), op.integers(1)); }},
    {"roll", [](const Use& op) { return roll(op.input(), op.sizes(1), op.integers("axis")); }},
    {"repeat_interleave",
     [](const Use& op) { return repeat_interleave(op.input(), Size(op.integer("repeats")), op.integer("axis")); }},
    {"repeat_interleave_with_tensor_index",
     [](const Use& op) { return repeat_interleave(op.input(), op.input(1), op.integer("axis")); }},
    {"tril", [](const Use& op) { return tril(op.input(), op.integer("diagonal")); }},
    {"triu", [](const Use& op) { return triu(op.input(), op.integer("diagonal")); }},
    {"diag", diag},
    {"diagonal",
     [](const Use& op) {
       return diagonal(op.input(), op.integer("offset"), op.integer("axis1"), op.integer("axis2"));
     }},
    {"diag_embed",
     [](const Use& op) {
       return diag_embed(op.input(), op.integer("offset"), op.integer("dim1"), op.integer("dim2"));
     }},
    {"pad", import_pad},
    {"pad3d", pad3d},
};

}  // namespace

std::span<const ImportRule> movement_imports() { return kRules; }

}  // namespace sampan::formats
