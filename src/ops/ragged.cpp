#include "ops/ragged.h"

#include <algorithm>
#include <limits>

#include "graph/apply.h"
#include "ops/indexing.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/elementwise.h"
#include "sampan/ops/movement.h"
#include "sampan/ops/reduction.h"
#include "sampan/ops/scan.h"
#include "sampan/ops/sorting.h"

namespace sampan {
namespace {

Tensor starts_of(const Tensor& offsets) { return slice(offsets, 0, 0, -1); }
Tensor ends_of(const Tensor& offsets) { return slice(offsets, 0, 1, Range::kEnd); }

Shape with_rows(const Shape& leading, const Tensor& x) {
  Shape shape = leading;
  shape.append(x.shape().begin() + 1, x.shape().end());
  return shape;
}

// Shapes a vector so that it broadcasts along the rows of x.
Tensor as_column(const Tensor& vector, const Tensor& x) {
  Shape shape{vector.size(0)};
  shape.resize(std::max(x.rank(), 1), 1);
  return reshape(vector, shape);
}

// Of each row: its sequence, and its position there.
struct Places {
  Tensor sequences;
  Tensor positions;

  Places(const Tensor& offsets, Size rows, const char* op) {
    const Tensor checked = checked_offsets(offsets, rows, op);
    const Tensor numbers = iota(rows);
    sequences = searchsorted(ends_of(checked), numbers, true);
    positions = numbers - index_select(checked, sequences);
  }
  Places(const Tensor& offsets, const char* op) : Places(offsets, to_sizes(max(offsets, {0}, true))[0], op) {}

  Tensor coordinates() const { return stack({sequences, positions}, 1); }
};

Tensor pooled(const Ragged& x, SequencePool pool, const Tensor& lengths) {
  const Tensor& values = x.values;
  const Tensor offsets = checked_offsets(x.offsets, row_count(values), "sequence_pool");
  if (pool == SequencePool::kFirst || pool == SequencePool::kLast) {
    // The added row is there for empty sequences to read.
    const Tensor rows = concat({values, zeros(with_rows({1}, values), values.dtype())});
    return index_select(rows, pool == SequencePool::kFirst ? starts_of(offsets) : ends_of(offsets) - 1);
  }
  const Shape shape = with_rows({lengths.size(0)}, values);
  if (pool == SequencePool::kMax) {
    const Tensor lowest = full(shape, -std::numeric_limits<double>::infinity(), values.dtype());
    const Tensor index = broadcast_to(as_column(row_sequences(x), values), values.shape());
    return put_along_axis(lowest, index, values, 0, Combine::kMax);
  }
  const Tensor sums = index_add(zeros(shape, values.dtype()), row_sequences(x), values);
  const Tensor counts = cast(maximum(lengths, 1), values.dtype());
  return pool == SequencePool::kSum ? sums : sums / (pool == SequencePool::kMean ? counts : sqrt(counts));
}

}  // namespace

Size row_count(const Tensor& x) {
  check(x.rank() > 0, "sequences", "a 0-d tensor has no rows");
  return x.size(0);
}

bool offsets_fit(std::span<const int64_t> offsets, int64_t rows) {
  return !offsets.empty() && offsets.front() == 0 && offsets.back() == rows && std::ranges::is_sorted(offsets);
}

const Op kCheckedOffsets{
    .name = "checked_offsets",
    .traits = kConstant,
    .infer = [](const Call& call) -> Specs {
      const Shape& shape = call.input().shape();
      check(shape.size() == 1 && shape[0] != 0, call.attrs<CheckedOffsets>().caller, "the offsets are ", shape,
            "; they must be a list that starts with 0");
      return {call.input().spec()};
    },
};

Tensor checked_offsets(const Tensor& offsets, Size rows, const char* op) {
  return apply(kCheckedOffsets, {as_index(op, offsets)}, CheckedOffsets{rows, op});
}

Tensor offsets_of_lengths(const Tensor& lengths) {
  return pad(cumsum(as_index("lengths", flatten(lengths)), 0), {1}, {0});
}

Tensor lengths_of_offsets(const Tensor& offsets) { return ends_of(offsets) - starts_of(offsets); }

Size longest(const Tensor& lengths) { return to_sizes(max(pad(flatten(lengths), {1}, {0}), {0}, true))[0]; }

Tensor row_sequences(const Ragged& x) { return Places(x.offsets, row_count(x.values), "sequences").sequences; }

Tensor length_mask(const Tensor& lengths, std::optional<Size> size) {
  const Tensor counts = cast(lengths, DType::kInt64);
  return iota(size ? *size : longest(counts)) < unsqueeze(counts, {-1});
}

Tensor pad_sequences(const Ragged& x, const Tensor& fill, std::optional<Size> length) {
  const Places places(x.offsets, row_count(x.values), "sequence_pad");
  const Tensor lengths = lengths_of_offsets(x.offsets);
  const Shape shape = with_rows({lengths.size(0), length ? *length : longest(lengths)}, x.values);
  return scatter_nd(broadcast_to(cast(fill, x.values.dtype()), shape), places.coordinates(), x.values, Combine::kAssign,
                    "sequence_pad");
}

Ragged unpad_sequences(const Tensor& x, const Tensor& lengths) {
  check(x.rank() >= 2, "sequence_unpad", "x is ", x.shape(), "; it needs axes for sequences and time");
  // Lengths past the time axis are refused here, before they decide how much memory is taken.
  const Tensor counts = index_select(iota(x.size(1) + 1), reshape(lengths, {x.size(0)}), 0, "sequence_unpad");
  const Tensor offsets = offsets_of_lengths(minimum(counts, cast(flatten(lengths), DType::kInt64)));
  return {gather_nd(x, Places(offsets, "sequence_unpad").coordinates(), "sequence_unpad"), offsets};
}

Ragged take_sequences(const Tensor& x, const Tensor& starts, const Tensor& lengths) {
  const Tensor offsets = offsets_of_lengths(lengths);
  const Places places(offsets, "sequences");
  return {index_select(x, index_select(starts, places.sequences) + places.positions, 0, "sequences"), offsets};
}

Ragged filter_rows(const Ragged& x, const Tensor& keep) {
  const Tensor offsets = checked_offsets(x.offsets, row_count(x.values), "sequences");
  const Tensor kept_before = offsets_of_lengths(cast(keep, DType::kInt64));
  return {gather_nd(x.values, nonzero(reshape(keep, {x.values.size(0)}))), index_select(kept_before, offsets)};
}

Tensor pool_sequences(const Ragged& x, SequencePool pool, const Scalar& fill) {
  const Tensor lengths = as_column(lengths_of_offsets(x.offsets), x.values);
  return masked_fill(pooled(x, pool, lengths), equal(lengths, 0), fill);
}

Tensor reverse_sequences(const Ragged& x) {
  const Places places(x.offsets, row_count(x.values), "sequence_reverse");
  return index_select(x.values, index_select(ends_of(x.offsets), places.sequences) - 1 - places.positions);
}

Tensor sequence_windows(const Ragged& x, int64_t start, Size length, const Tensor& border) {
  const Size rows = row_count(x.values);
  const Places places(x.offsets, rows, "sequences");
  const Tensor steps = iota(length) + start;
  const Tensor positions = unsqueeze(places.positions, {1}) + steps;
  const Tensor past_end = positions - unsqueeze(index_select(lengths_of_offsets(x.offsets), places.sequences), {1});
  const Tensor outside = where(positions < 0, positions, past_end) + max(-Size(start), 0);
  const Tensor index = where((positions < 0) | (past_end >= 0), minimum(outside, row_count(border) - 1) + rows,
                             unsqueeze(iota(rows), {1}) + steps);
  return index_select(concat({x.values, cast(border, x.values.dtype())}), index);
}

}  // namespace sampan
