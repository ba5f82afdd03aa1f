#include <algorithm>

#include "backends/cpu/kernels.h"
#include "backends/cpu/lanes.h"
#include "backends/cpu/scratch_vector.h"
#include "core/elements.h"
#include "core/thread_pool.h"
#include "ops/indexing.h"

namespace sampan::cpu {
namespace {

using Offsets = ScratchVector<int64_t>;

// An axis that indices name positions on.
struct IndexedAxis {
  int number = 0;
  int64_t size = 0;
  int64_t stride = 0;
  const Indexing* how = nullptr;

  // Adds what every `step`th index means to the offsets.
  void add_positions(Offsets& offsets, const int64_t* indices, int64_t step) const {
    const int64_t count = size;
    const int64_t lowest = how->allows_negative ? -count : 0;
    const int64_t distance = stride;
    int64_t at = 0;
    for (int64_t& offset : offsets) {
      const int64_t index = indices[at];
      if (index < lowest || index >= count) [[unlikely]] {
        fail(ErrorKind::kIndex, how->caller, "index ", indices[at], " is out of range for axis ", number, " of size ",
             size);
      }
      offset += (index < 0 ? index + count : index) * distance;
      at += step;
    }
  }
};

// The elements that an index picks, in the order of the read's result: from each of `bases`, a dense run at each of
// the starts.
struct Selection {
  Offsets bases{0};
  Offsets starts{};
  int64_t run = 1;
  // If each base has indices of its own, they are added to the starts, and checked, as it is reached.
  Tensor own_indices{};
  IndexedAxis axis{};

  int64_t runs() const { return std::ssize(bases) * std::ssize(starts); }

  const Offsets& starts_of(int64_t base, Offsets& spare) const {
    if (!own_indices.defined()) return starts;
    spare = starts;
    axis.add_positions(spare, data_of<int64_t>(own_indices) + base * std::ssize(starts), 1);
    return spare;
  }
};

using Select = Selection (*)(const Tensor& x, const Tensor& index, const Indexing&);

// Replaces each offset with those of the block of axes [first, last) that begins there.
void spread(Offsets& offsets, const Ints& dims, const Ints& strides, int first, int last) {
  for (int axis = first; axis < last; ++axis) {
    const int64_t size = dims[axis];
    if (size == 1) continue;
    Offsets wider(offsets.size() * static_cast<size_t>(size));
    int64_t* next = wider.data();
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < size; ++i) *next++ = offset + i * strides[axis];
    }
    offsets = std::move(wider);
  }
}

// `count` groups of coordinates on the `depth` axes from `first`. It checks them all before any is used, so a write
// in place that fails has changed nothing.
Selection select_blocks(const Tensor& x, const Tensor& index, int64_t count, int first, int depth,
                        const Indexing& how) {
  const Ints dims = x.dims();
  const Ints strides = strides_of(x);
  const Tensor coordinates = row_major(index);
  Selection selection{.starts = Offsets(static_cast<size_t>(count))};
  for (int i = 0; i < depth && count > 0; ++i) {
    const IndexedAxis axis{first + i, dims[first + i], strides[first + i], &how};
    axis.add_positions(selection.starts, data_of<int64_t>(coordinates) + i, depth);
  }
  if (count == 0 || x.numel() == 0) return {};
  int dense = x.rank();
  while (dense > first + depth && (dims[dense - 1] == 1 || strides[dense - 1] == selection.run)) {
    selection.run *= dims[--dense];
  }
  spread(selection.bases, dims, strides, 0, first);
  spread(selection.starts, dims, strides, first + depth, dense);
  return selection;
}

Selection select_on_axis(const Tensor& x, const Tensor& index, const Indexing& how) {
  return select_blocks(x, index, index.numel(), how.axis, 1, how);
}

Selection select_coordinates(const Tensor& x, const Tensor& index, const Indexing& how) {
  const int64_t count = element_count(Shape(index.shape().begin(), index.shape().end() - 1)).value();
  return select_blocks(x, index, count, 0, static_cast<int>(index.dim(-1)), how);
}

Selection select_along_axis(const Tensor& x, const Tensor& index, const Indexing& how) {
  if (index.numel() == 0) return {};
  Ints strides = strides_of(x);
  Selection selection{.starts = {0},
                      .own_indices = row_major(index),
                      .axis = {how.axis, x.dim(how.axis), std::exchange(strides[how.axis], 0), &how}};
  spread(selection.bases, index.dims(), strides, 0, how.axis);
  spread(selection.starts, index.dims(), strides, how.axis, x.rank());
  return selection;
}

// Copies the runs numbered [begin, end) to their place in the result.
template <class T>
void gather_runs(const T* x, const Selection& selection, int64_t begin, int64_t end, T* result) {
  const int64_t per_base = std::ssize(selection.starts);
  const int64_t run = selection.run;
  Offsets spare;
  for (int64_t base = begin / per_base; base * per_base < end; ++base) {
    const T* source = x + selection.bases[static_cast<size_t>(base)];
    const int64_t* starts = selection.starts_of(base, spare).data();
    T* target = result + base * per_base * run;
    const int64_t first = std::max<int64_t>(begin - base * per_base, 0);
    const int64_t last = std::min(end - base * per_base, per_base);
    if (run == 1) {
      for (int64_t i = first; i < last; ++i) target[i] = source[starts[i]];
    } else {
      for (int64_t i = first; i < last; ++i) std::copy_n(source + starts[i], run, target + i * run);
    }
  }
}

template <Select kSelect>
void read(const Call& call, Outputs outputs) {
  const Tensor& x = call.input();
  allocate(outputs[0]);
  const Selection selection = kSelect(x, call.input(1), call.attrs<Indexing>());
  if (selection.runs() == 0) return;
  parallel_for(selection.runs(), items_per_thread(selection.run), [&](int64_t begin, int64_t end) {
    with_sized_type(x.dtype(),
                    [&]<class T>() { gather_runs(data_of<T>(x), selection, begin, end, data_of<T>(outputs[0])); });
  });
}

// The part of a write that one thread does: the columns [first, last) of every run of one base.
struct Strip {
  std::byte* target;
  const std::byte* values;
  const Offsets& starts;
  int64_t run;
  int64_t first;
  int64_t last;
};

template <class T, class Merge>
void merge_strip(const Strip& strip, Merge merge) {
  const int64_t width = strip.last - strip.first;
  const int64_t run = strip.run;
  const T* values = reinterpret_cast<const T*>(strip.values) + strip.first;
  T* const base = reinterpret_cast<T*>(strip.target) + strip.first;
  for (const int64_t start : strip.starts) {
    T* target = base + start;
    // A fixed count is what the compiler vectorises.
    constexpr int64_t kBlock = 4;
    int64_t i = 0;
    for (; i + kBlock <= width; i += kBlock) {
      T merged[kBlock];
      for (int64_t j = 0; j < kBlock; ++j) merged[j] = merge(target[i + j], values[i + j]);
      for (int64_t j = 0; j < kBlock; ++j) target[i + j] = merged[j];
    }
    for (; i < width; ++i) target[i] = merge(target[i], values[i]);
    values += run;
  }
}

template <class T>
void combine_strip(const Strip& strip, Combine combine) {
  // Integers wrap around.
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (combine == Combine::kAdd) {
    merge_strip<T>(strip, [](T a, T b) { return static_cast<T>(Wrapping(a) + Wrapping(b)); });
  } else if (combine == Combine::kMultiply) {
    merge_strip<T>(strip, [](T a, T b) { return convert<T>(Wrapping(a) * Wrapping(b)); });
  } else if constexpr (!kIsComplex<T>) {
    const bool largest = combine == Combine::kMax;
    // NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself
    merge_strip<T>(strip, [largest](T a, T b) { return a != a || (largest ? a >= b : a <= b) ? a : b; });
  }
}

void write_strip(const Strip& strip, DType dtype, Combine combine) {
  if (combine == Combine::kAssign) {
    with_sized_type(dtype, [&]<class T>() { merge_strip<T>(strip, [](T /*old*/, T value) { return value; }); });
    return;
  }
  with_element_type(dtype, [&]<class T>() {
    if constexpr (!kIsNarrowFloat<T>) combine_strip<T>(strip, combine);
  });
}

// Threads share out the bases, or else the columns, so that each element gets its values in the index's order.
void scatter(const Tensor& target, const Selection& selection, const Tensor& value, Combine combine) {
  if (selection.runs() == 0) return;
  const Tensor values = row_major(value, target.dtype());
  const int64_t item = item_size(target.dtype());
  const int64_t per_base = std::ssize(selection.starts) * selection.run;
  const auto write_columns = [&](int64_t base, int64_t first, int64_t last, Offsets& spare) {
    write_strip(
        {data_of(target) + selection.bases[static_cast<size_t>(base)] * item, data_of(values) + base * per_base * item,
         selection.starts_of(base, spare), selection.run, first, last},
        target.dtype(), combine);
  };
  if (selection.bases.size() > 1) {
    parallel_for(std::ssize(selection.bases), items_per_thread(per_base), [&](int64_t begin, int64_t end) {
      Offsets spare;
      for (int64_t base = begin; base < end; ++base) write_columns(base, 0, selection.run, spare);
    });
  } else {
    constexpr int64_t kFewestColumns = 64;
    parallel_for(selection.run, std::max(kFewestColumns, items_per_thread(std::ssize(selection.starts))),
                 [&](int64_t first, int64_t last) {
                   Offsets spare;
                   write_columns(0, first, last, spare);
                 });
  }
}

template <Select kSelect>
void write(const Call& call, Outputs outputs) {
  const auto& how = call.attrs<Indexing>();
  const Tensor& result = outputs[0];
  const bool widens = how.combine != Combine::kAssign && is_narrow_float(result.dtype());
  const Tensor target = widens ? make_tensor({result.shape(), DType::kFloat32}, result.device()) : result;
  allocate(target);
  const Selection selection = kSelect(target, call.input(1), how);
  if (call.input().defined()) {
    copy(call.input(), target);
  } else {
    fill(target, 0);
  }
  scatter(target, selection, call.input(2), how.combine);
  if (widens) {
    allocate(result);
    copy(target, result);
  }
}

void write_in_place(const Call& call, Outputs outputs) {
  allocate(outputs[0]);
  const Tensor& x = call.input();
  scatter(x, select_coordinates(x, call.input(1), call.attrs<Indexing>()), call.input(2), Combine::kAssign);
}

void find_nonzero(const Call& call, Outputs outputs) {
  const Tensor mask = row_major(call.input());
  const auto* flags = data_of<uint8_t>(mask);
  const int rank = mask.rank();
  const int64_t count = mask.numel() - std::count(flags, flags + mask.numel(), 0);
  auto* next = allocate<int64_t>(outputs[0], {count, rank});
  if (rank == 0 || count == 0) return;
  const int64_t* const end = next + count * rank;
  const Ints dims = mask.dims();
  const int64_t width = dims.back();
  for (Ints row(rank - 1, 0); next != end; flags += width) {
    // Writing every column and advancing only past the chosen ones leaves no branch to mispredict.
    int64_t* const first = next;
    for (int64_t column = 0; column < width && next != end; ++column) {
      next[rank - 1] = column;
      next += static_cast<int64_t>(flags[column] != 0) * rank;
    }
    for (int axis = 0; axis < rank - 1; ++axis) {
      for (int64_t* found = first; found != next; found += rank) found[axis] = row[axis];
    }
    for (int axis = rank - 2; axis >= 0 && ++row[axis] == dims[axis]; --axis) row[axis] = 0;
  }
}

constexpr Kernel kKernels[] = {
    {&kIndexSelect, read<select_on_axis>},
    {&kIndexUpdate, write<select_on_axis>},
    {&kGatherNd, read<select_coordinates>},
    {&kScatterNd, write<select_coordinates>},
    {&kScatterNdInPlace, write_in_place},
    {&kTakeAlongAxis, read<select_along_axis>},
    {&kPutAlongAxis, write<select_along_axis>},
    {&kReduceAlongAxis, write<select_along_axis>},
    {&kNonzero, find_nonzero},
};

}  // namespace

Kernels indexing_kernels() { return kKernels; }

}  // namespace sampan::cpu
