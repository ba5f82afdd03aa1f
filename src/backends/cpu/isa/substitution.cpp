#include "backends/cpu/isa/substitution.h"

#include <algorithm>

#include "backends/cpu/isa/vector.h"

namespace sampan::cpu::isa {
namespace {

using DoubleVec = double __attribute__((vector_size(SAMPAN_VECTOR_BYTES)));

// Up to `kVectors` vectors of columns, whose sums stay in registers.
template <int kVectors, class T>
void substitute_columns(const TriangleView<T>& a, int64_t order, T* b, int64_t width, int64_t stride) {
  using V = std::conditional_t<std::is_same_v<T, float>, Vec, DoubleVec>;
  const int64_t words = width * static_cast<int64_t>(sizeof(T)) / 4, next = a.upper ? -a.across : a.across;
  const auto words_in = [&](int64_t k) { return std::clamp<int64_t>(words - k * kLanes, 0, kLanes); };
  V solved[TriangleView<T>::kLeaf][kVectors];
  for (int64_t step = 0; step < order; ++step) {
    const int64_t i = a.upper ? order - 1 - step : step;
    auto* row = reinterpret_cast<float*>(b + i * stride);
    V rest[kVectors];
    for (int64_t k = 0; k < kVectors; ++k) rest[k] = __builtin_bit_cast(V, load_partial(row + k * kLanes, words_in(k)));
    const T* factors = a.at(i, a.upper ? order - 1 : 0);
    for (int64_t j = 0; j < step; ++j) {
      for (int64_t k = 0; k < kVectors; ++k) rest[k] -= factors[j * next] * solved[j][k];
    }
    for (int64_t k = 0; k < kVectors; ++k) {
      solved[step][k] = a.unit ? rest[k] : rest[k] / *a.at(i, i);
      store_partial(row + k * kLanes, __builtin_bit_cast(Vec, solved[step][k]), words_in(k));
    }
  }
}

}  // namespace

template <class T>
void substitute(const TriangleView<T>& a, int64_t order, T* b, int64_t width, int64_t stride) {
  constexpr int64_t kWidth = sizeof(Vec) / sizeof(T), kMost = 4 * kWidth;
  for (int64_t first = 0; first < width; first += kMost) {
    const int64_t count = std::min(kMost, width - first);
    (count <= kWidth ? substitute_columns<1, T> : substitute_columns<4, T>)(a, order, b + first, count, stride);
  }
}

template void substitute(const TriangleView<float>&, int64_t, float*, int64_t, int64_t);
template void substitute(const TriangleView<double>&, int64_t, double*, int64_t, int64_t);

}  // namespace sampan::cpu::isa
