// Operations on ragged data. See NOTE [Ragged data].
#include "formats/import_rule.h"
#include "ops/ragged.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/indexing.h"
#include "sampan/ops/matmul.h"
#include "sampan/ops/movement.h"
#include "sampan/ops/rearrange.h"
#include "sampan/ops/reduction.h"
#include "sampan/ops/signal.h"

namespace sampan::formats {
namespace {

Ragged ragged(const Use& op, const Tensor& x) { return {x, op.offsets().of(x).back()}; }
Ragged ragged(const Use& op, int index = 0) { return ragged(op, op.input(index)); }

// x must be a tensor that the rule made.
Tensor with_levels(const Use& op, const Tensor& x, Tensors levels) {
  op.offsets().attach(x, std::move(levels));
  return x;
}
Tensor result(const Use& op, const Ragged& x) { return with_levels(op, x.values, {x.offsets}); }

Tensor starts_of(const Ragged& x) { return slice(x.offsets, 0, 0, -1); }
Tensor row_of(const Tensor& x, const Scalar& value) { return full({1, x.size(-1)}, value, x.dtype()); }

Ragged matrix(const Use& op) {
  op.require(op.input().rank() == 2, text("an input of shape ", op.input().shape()));
  return ragged(op);
}

// Sequences of one length.
Ragged even(const Tensor& values, Size count, Size length) { return {values, iota(count + 1) * length}; }

Tensor lod_reset(const Use& op) {
  const Tensor& x = op.input();
  if (op.has(1) && op.offsets().has(op.input(1))) {
    Tensors levels = op.offsets().of(op.input(1));
    levels.back() = checked_offsets(levels.back(), row_count(x), "lod_reset");
    return with_levels(op, clone(x), levels);
  }
  Tensors levels = op.flag("append") ? op.offsets().carried_by(x) : Tensors();
  const Tensor given = op.has(1) ? flatten(op.input(1)) : from_sizes(op.integers("target_lod"));
  levels.push_back(checked_offsets(given, row_count(x), "lod_reset"));
  return with_levels(op, clone(x), levels);
}

Tensor sequence_pool(const Use& op) {
  const auto pool =
      static_cast<SequencePool>(op.choice("pooltype", {"SUM", "AVERAGE", "SQRT", "MAX", "FIRST", "LAST"}));
  Tensors outer = op.offsets().of(op.input());
  outer.pop_back();
  return with_levels(op, pool_sequences(ragged(op), pool, op.number("pad_value")), outer);
}

Tensor sequence_softmax(const Use& op) {
  const Ragged x = ragged(op);
  const Tensor sequences = row_sequences(x);
  const Tensor powers = exp(x.values - index_select(pool_sequences(x, SequencePool::kMax), sequences));
  return powers / index_select(pool_sequences({powers, x.offsets}, SequencePool::kSum), sequences);
}

Tensor sequence_conv(const Use& op) {
  op.require(op.integer("context_stride") == 1, "a context_stride other than 1");
  const Ragged x = matrix(op);
  const Tensor border = op.flag("padding_trainable") ? op.input(1) : row_of(x.values, 0);
  const Tensor windows = sequence_windows(x, op.integer("context_start"), op.integer("context_length"), border);
  return matmul(flatten(windows, 1), op.input(2));
}

// A filter for each channel that looks ahead, on ragged data or on [sequences, time, channels].
Tensor row_conv(const Use& op) {
  const Tensor &x = op.input(0), &filter = op.input(1);
  const Ragged rows = x.rank() == 3 ? even(flatten(x, 0, 1), x.size(0), x.size(1)) : matrix(op);
  return reshape(sum(sequence_windows(rows, 0, row_count(filter), row_of(x, 0)) * filter, {1}), x.shape());
}

Tensor sequence_enumerate(const Use& op) {
  const Ragged x = matrix(op);
  return flatten(sequence_windows(x, 0, op.integer("win_size"), row_of(x.values, op.number("pad_value"))), 1);
}

// Repeats each sequence of x, or each row if it has none.
Tensor sequence_expand(const Use& op) {
  const Tensors levels = op.offsets().of(op.input(1));
  const Tensor repeats =
      lengths_of_offsets(levels[normalize_axis("sequence_expand", op.integer("ref_level"), levels.size())]);
  if (!op.offsets().has(op.input())) return with_levels(op, repeat_interleave(op.input(), repeats, 0), {});
  const Ragged x = ragged(op);
  return result(op, take_sequences(x.values, repeat_interleave(starts_of(x), repeats, 0),
                                   repeat_interleave(lengths_of_offsets(x.offsets), repeats, 0)));
}

Tensor sequence_expand_as(const Use& op) {
  const Ragged like = ragged(op, 1);
  return result(op, {index_select(op.input(), row_sequences(like), 0, "sequence_expand_as"), like.offsets});
}

Tensors sequence_pad(const Use& op) {
  const Ragged x = ragged(op);
  const int64_t length = op.integer("padded_length");
  const Tensor fill = element_count(op.input(1).shape()) == 1 ? reshape(op.input(1), {}) : op.input(1);
  return {with_levels(op, pad_sequences(x, fill, length == -1 ? std::nullopt : std::optional<Size>(length)), {}),
          with_levels(op, lengths_of_offsets(x.offsets), {})};
}

Tensor sequence_unpad(const Use& op) {
  const Tensor& x = op.input();
  return result(op, unpad_sequences(x.rank() == 2 ? unsqueeze(x, {2}) : x, op.input(1)));
}

Tensor sequence_concat(const Use& op) {
  Tensors starts, lengths;
  Size rows = 0;
  for (const Tensor& part : op.list()) {
    const Ragged x = ragged(op, part);
    starts.push_back(starts_of(x) + rows);
    lengths.push_back(lengths_of_offsets(x.offsets));
    rows += row_count(part);
  }
  const Tensor table = stack(lengths, 1);
  const Tensor values = take_sequences(concat(op.list()), flatten(stack(starts, 1)), flatten(table)).values;
  return result(op, {values, offsets_of_lengths(sum(table, {1}))});
}

Tensor sequence_slice(const Use& op) {
  const Ragged x = ragged(op);
  const Tensor skipped = flatten(op.input(1)), lengths = flatten(op.input(2));
  // Each sequence is then in three parts, which are all there if their offsets never fall.
  const Tensor rest = lengths_of_offsets(x.offsets) - skipped - lengths;
  const Tensor cuts =
      checked_offsets(offsets_of_lengths(stack({skipped, lengths, rest}, 1)), row_count(x.values), "sequence_slice");
  return result(op, take_sequences(x.values, slice(cuts, 0, 1, Range::kEnd, 3),
                                   slice(lengths_of_offsets(cuts), 0, 1, Range::kEnd, 3)));
}

Tensor sequence_reshape(const Use& op) {
  const Ragged x = matrix(op);
  const Size width = op.integer("new_dim");
  const Tensor values = clone(reshape(x.values, {-1, width}));
  // A sequence that does not fill its rows gets a negative offset, which is refused.
  const Tensor elements = x.offsets * x.values.size(1);
  const Tensor offsets = where(equal(remainder(elements, width), 0), floor_divide(elements, width), -1);
  return result(op, {values, checked_offsets(offsets, values.size(0), "sequence_reshape")});
}

Tensor sequence_erase(const Use& op) {
  const Tensor erased = any(equal(matrix(op).values, from_sizes(op.integers("tokens"))), {1});
  return result(op, filter_rows(ragged(op), logical_not(erased)));
}

Tensor sequence_mask(const Use& op) {
  const Size size = op.size(1);
  const std::optional<DType> dtype = dtype_named(op.string("out_dtype"));
  op.require(dtype.has_value(), text("out_dtype ", op.string("out_dtype")));
  return cast(length_mask(op.input(), known_less(size, 0) ? std::nullopt : std::optional(size)), *dtype);
}

// A row for each place of a window on each image.
Tensor im2sequence(const Use& op) {
  const Ints kernel = op.integers("kernels"), stride = op.integers("strides"), sides = op.integers("paddings");
  op.require(!op.has(1), "a size for each image");
  check(op.input().rank() == 4 && kernel.size() == 2 && stride.size() == 2 && sides.size() == 4, "im2sequence",
        "it needs a batch of images, and two kernel sizes, two strides and four paddings");
  const Tensor padded = pad(op.input(), {0, 0, sides[0], sides[1]}, {0, 0, sides[2], sides[3]});
  const Tensor windows =
      transpose(frame(frame(padded, kernel[1], stride[1], 3), kernel[0], stride[0], 2), {0, 2, 4, 1, 3, 5});
  return result(op, even(flatten(flatten(windows, 3), 0, 2), windows.size(0), windows.size(1) * windows.size(2)));
}

// Drops repeats and blanks, from a ragged column or from [sequences, time] with lengths.
Tensors ctc_align(const Use& op) {
  const Tensor& given = op.input();
  op.require(given.rank() == 2, text("an input of shape ", given.shape()));
  const Ragged x = op.has(1) ? unpad_sequences(unsqueeze(given, {-1}), op.input(1)) : matrix(op);
  const Scalar blank = op.number("blank");
  Tensor keep = not_equal(x.values, blank);
  if (op.flag("merge_repeated")) {
    keep = keep & not_equal(x.values, flatten(sequence_windows(x, -1, 1, row_of(x.values, blank)), 1));
  }
  const Ragged kept = filter_rows(x, keep);
  if (!op.has(1)) return {result(op, kept)};
  const Tensor fill = scalar_tensor(op.number("padding_value"), given.dtype());
  return {reshape(pad_sequences(kept, fill, given.size(1)), given.shape()),
          cast(unsqueeze(lengths_of_offsets(kept.offsets), {1}), given.dtype())};
}

constexpr ImportRule kRules[] = {
    {"lod_reset", lod_reset},
    {"sequence_pool", sequence_pool},
    {"sequence_softmax", sequence_softmax},
    {"sequence_conv", sequence_conv},
    {"row_conv", row_conv},
    {"sequence_enumerate", sequence_enumerate},
    {"sequence_expand", sequence_expand},
    {"sequence_expand_as", sequence_expand_as},
    {"sequence_pad", sequence_pad},
    {"sequence_unpad", sequence_unpad},
    {"sequence_reverse", [](const Use& op) { return reverse_sequences(ragged(op)); }},
    {"sequence_concat", sequence_concat},
    {"sequence_slice", sequence_slice},
    {"sequence_reshape", sequence_reshape},
    {"sequence_erase", sequence_erase},
    {"sequence_mask", sequence_mask},
    {"im2sequence", im2sequence},
    {"ctc_align", ctc_align},
};

}  // namespace

std::span<const ImportRule> sequence_imports() { return kRules; }

}  // namespace sampan::formats
