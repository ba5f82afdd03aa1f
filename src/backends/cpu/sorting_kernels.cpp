#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "backends/cpu/kernels.h"
#include "backends/cpu/lanes.h"
#include "backends/cpu/scratch_vector.h"
#include "core/elements.h"
#include "core/thread_pool.h"
#include "ops/sorting.h"

namespace sampan::cpu {
namespace {

// An unsigned integer that orders as the value does, so that one sort serves every dtype.
template <class T>
uint64_t key_of(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    constexpr Bits kSign = Bits{1} << (8 * sizeof(T) - 1);
    const auto bits = std::bit_cast<Bits>(value + T(0));  // The sum turns -0 into 0.
    const Bits flipped = bits ^ ((Bits{0} - bits / kSign) | kSign);
    return std::isnan(value) ? ~Bits{0} : flipped;
  } else {
    return static_cast<uint64_t>(value) - static_cast<uint64_t>(std::numeric_limits<T>::min());
  }
}

// The tensor is neither complex nor a narrow float.
template <class Visit>
void with_real_elements(const Tensor& x, Visit&& visit) {
  with_element_type(x.dtype(), [&]<class T>() {
    if constexpr (std::is_arithmetic_v<T>) visit(data_of<T>(x));
  });
}

Tensor comparable(const Tensor& x) { return row_major(x, widened(x.dtype())); }

struct Entry {
  uint64_t key;
  int64_t index;
  friend bool operator<(const Entry& a, const Entry& b) { return a.key != b.key ? a.key < b.key : a.index < b.index; }
};
using Entries = ScratchVector<Entry>;

// Least significant byte first, skipping the bytes that all keys share.
void radix_sort(Entries& entries, Entries& spare) {
  uint64_t varying = 0;
  for (const Entry& entry : entries) varying |= entry.key ^ entries[0].key;
  spare.resize(entries.size());
  for (int shift = 0; shift < 64; shift += 8) {
    if ((varying >> shift & 0xff) == 0) continue;
    std::array<size_t, 256> places{};
    for (const Entry& entry : entries) ++places[entry.key >> shift & 0xff];
    size_t total = 0;
    for (size_t& place : places) total += std::exchange(place, total);
    for (const Entry& entry : entries) spare[places[entry.key >> shift & 0xff]++] = entry;
    entries.swap(spare);
  }
}

void sort_first(int64_t count, Entries& entries, Entries& spare) {
  constexpr int64_t kFewestForRadix = 96;
  constexpr int64_t kHeapShare = 32;
  if (count * kHeapShare <= std::ssize(entries)) {
    std::partial_sort(entries.begin(), entries.begin() + count, entries.end());
  } else if (std::ssize(entries) < kFewestForRadix) {
    std::sort(entries.begin(), entries.end());
  } else {
    radix_sort(entries, spare);
  }
}

// The output's size on the axis says how many indices are wanted.
void sorted_indices(const Call& call, Outputs outputs) {
  const auto& ordering = call.attrs<Ordering>();
  auto* indices = allocate<int64_t>(outputs[0]);
  if (outputs[0].numel() == 0) return;
  const Tensor x = comparable(call.input());
  const Lanes lanes(x, ordering.axis);
  const int64_t count = outputs[0].dim(ordering.axis);
  const uint64_t flip = ordering.descending ? ~uint64_t{0} : 0;
  parallel_for(lanes.count(), items_per_thread(8 * lanes.length), [&](int64_t begin, int64_t end) {
    Entries entries(static_cast<size_t>(lanes.length));
    Entries spare;
    for (int64_t lane = begin; lane < end; ++lane) {
      with_real_elements(x, [&, length = lanes.length, stride = lanes.inner](const auto* values) {
        values += lanes.start(lane, length);
        Entry* entry = entries.data();
        for (int64_t i = 0; i < length; ++i) entry[i] = {key_of(values[i * stride]) ^ flip, i};
      });
      sort_first(count, entries, spare);
      int64_t* target = indices + lanes.start(lane, count);
      for (int64_t i = 0; i < count; ++i) target[i * lanes.inner] = entries[static_cast<size_t>(i)].index;
    }
  });
}

template <bool kLargest, class T>
int64_t best_in_lane(const T* values, int64_t length, int64_t stride) {
  int64_t best = 0;
  T value = values[0];
  for (int64_t i = 0; i < length; ++i) {
    const T next = values[i * stride];
    if (kLargest ? next <= value : next >= value) continue;
    if (std::isnan(next)) return i;
    best = i;
    value = next;
  }
  return best;
}

void best_indices(const Call& call, Outputs outputs) {
  const auto& ordering = call.attrs<Ordering>();
  auto* indices = allocate<int64_t>(outputs[0]);
  const Tensor x = comparable(call.input());
  const Lanes lanes(x, ordering.axis);
  parallel_for(lanes.count(), items_per_thread(lanes.length), [&](int64_t begin, int64_t end) {
    with_real_elements(x, [&](const auto* values) {
      for (int64_t lane = begin; lane < end; ++lane) {
        const auto* first = values + lanes.start(lane, lanes.length);
        indices[lane] = ordering.descending ? best_in_lane<true>(first, lanes.length, lanes.inner)
                                            : best_in_lane<false>(first, lanes.length, lanes.inner);
      }
    });
  });
}

void search_sorted(const Call& call, Outputs outputs) {
  auto* places = allocate<int64_t>(outputs[0]);
  const Tensor sorted = comparable(call.input(0));
  const Tensor values = comparable(call.input(1));
  const int64_t length = sorted.dim(-1);
  const int64_t per_row = sorted.rank() == 1 ? values.numel() : values.dim(-1);
  const bool right = call.attrs<SearchSorted>().right;
  parallel_for(values.numel(), items_per_thread(32), [&](int64_t begin, int64_t end) {
    with_real_elements(sorted, [&]<class T>(const T* rows) {
      for (int64_t i = begin; i < end; ++i) {
        const T* row = rows + i / per_row * length;
        const uint64_t key = key_of(data_of<T>(values)[i]);
        const auto goes_before = [&](T other) { return right ? key_of(other) <= key : key_of(other) < key; };
        places[i] = std::partition_point(row, row + length, goes_before) - row;
      }
    });
  });
}

constexpr Kernel kKernels[] = {
    {&kArgsort, sorted_indices},
    {&kTopIndices, sorted_indices},
    {&kArgBest, best_indices},
    {&kSearchSorted, search_sorted},
};

}  // namespace

Kernels sorting_kernels() { return kKernels; }

}  // namespace sampan::cpu
