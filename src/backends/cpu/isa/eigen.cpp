#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/isa/eigen_table.h"
#include "backends/cpu/isa/substitution.h"
#include "backends/cpu/isa/vector.h"
#include "core/allocator.h"
#include "core/thread_pool.h"

namespace sampan::cpu::isa {
namespace {

using DoubleVec = double __attribute__((vector_size(SAMPAN_VECTOR_BYTES)));
constexpr int64_t kDoubles = sizeof(DoubleVec) / sizeof(double);

SAMPAN_INLINE Vec read(const float* from) { return load(from); }
SAMPAN_INLINE DoubleVec read(const double* from) {
  DoubleVec x;
  std::memcpy(&x, from, sizeof(x));
  return x;
}
template <class T, class V>
SAMPAN_INLINE void write(T* to, V x) {
  *reinterpret_cast<V*>(to) = x;
}

SAMPAN_INLINE float total(Vec x) { return horizontal_sum(x); }

template <int kDistance = kLanes / 2>
SAMPAN_INLINE double total(DoubleVec x) {
  if constexpr (kDistance == 1) {
    return x[0];
  } else {
    const auto words = __builtin_bit_cast(Vec, x);
    return total<kDistance / 2>(x +
                                __builtin_bit_cast(DoubleVec, shuffle<detail::partner_lane<kDistance>>(words, words)));
  }
}

// One pass over the matrix for each reflector: it subtracts the last one's v w' + w v', and multiplies by the next.
template <class T>
class Tridiagonalizer {
 public:
  static void run(const Tridiagonalization<T>& job) {
    constexpr int64_t kRowsPerThread = 96;
    const int64_t stride = job.stride, most = std::clamp<int64_t>(job.order / kRowsPerThread, 1, thread_count());
    const Scratch memory(static_cast<size_t>((most + 1) * stride) * sizeof(T));
    T *w = memory.as<T>(), *products = w + stride;
    std::fill_n(w, stride, 0);
    const T* v = job.reflectors;
    for (int64_t i = job.order - 1;; --i) {
      T *row = job.a + i * stride, *next = job.reflectors + i * stride;
      for (int64_t c = 0; c <= i; ++c) row[c] -= v[i] * w[c] + w[i] * v[c];
      job.diagonal[i] = row[i];
      if (i == 0) break;
      const T scale = job.scales[i] = reflect(row, i, next, job.beside[i - 1]);

      const int64_t tasks = std::clamp<int64_t>(i / kRowsPerThread, 1, most), tiles = (i + kTile - 1) / kTile;
      const auto pass = [&](int64_t task) {
        T* product = products + task * stride;
        std::fill_n(product, tiles * kTile, 0);
        // Each task keeps its rows, and turns back where it ended, so that they are still in its cache.
        const int64_t own = (tiles - task + tasks - 1) / tasks;
        for (int64_t k = 0; k < own; ++k) {
          const int64_t first = (task + (i % 2 == 0 ? k : own - 1 - k) * tasks) * kTile;
          for (int64_t r = first; r < std::min(first + kTile, i); r += kBand) band(job, r, v, w, next, product);
        }
      };
      tasks == 1 ? pass(0) : parallel_tasks(tasks, pass);

      for (int64_t task = 1; task < tasks; ++task) {
        for (int64_t c = 0; c < i; ++c) products[c] += products[task * stride + c];
      }
      const T along = scale * dot(products, next, i) / 2;
      for (int64_t c = 0; c < i; ++c) w[c] = scale * (products[c] - along * next[c]);
      w[i] = 0;
      v = next;
    }
  }

 private:
  using V = decltype(read(static_cast<const T*>(nullptr)));
  static constexpr int64_t kWidth = sizeof(V) / sizeof(T);
  static constexpr int64_t kTile = Tridiagonalization<T>::kTile;
  static constexpr int kBand = 4;

  // `y` has zeros after its end.
  static T dot(const T* x, const T* y, int64_t count) {
    V sums{};
    for (int64_t c = 0; c < count; c += kWidth) sums += read(x + c) * read(y + c);
    return total(sums);
  }

  // Finds the reflector that leaves only the last of `count` numbers, and returns its scale.
  static T reflect(const T* row, int64_t count, T* v, T& left) {
    const T last = row[count - 1];
    std::copy_n(row, count - 1, v);
    const T rest = dot(v, v, count - 1);
    // What has squares near underflow is far below the matrix's rounding error.
    if (rest < std::numeric_limits<T>::min() / std::numeric_limits<T>::epsilon()) {
      std::fill_n(v, count, 0);
      left = last;
      return 0;
    }
    left = -std::copysign(std::sqrt(last * last + rest), last);
    const T factor = 1 / (last - left);
    for (int64_t c = 0; c < count - 1; ++c) v[c] *= factor;
    v[count - 1] = 1;
    return (left - last) / left;
  }

  static void band(const Tridiagonalization<T>& job, int64_t r, const T* v, const T* w, const T* next, T* product) {
    const int64_t stride = job.stride, square = r / kTile * kTile;
    T* rows = job.a + r * stride;
    V own_v[kBand], own_w[kBand], own_next[kBand], sums[kBand] = {};
    for (int k = 0; k < kBand; ++k) {
      own_v[k] = v[r + k] - V{};
      own_w[k] = w[r + k] - V{};
      own_next[k] = next[r + k] - V{};
    }
    for (int64_t c = 0; c < square + kTile; c += kWidth) {
      const V column_v = read(v + c), column_w = read(w + c), column_next = read(next + c);
      V mirrored = read(product + c);
#pragma GCC unroll 4
      for (int k = 0; k < kBand; ++k) {
        const V x = read(rows + k * stride + c) - own_v[k] * column_w - own_w[k] * column_v;
        write(rows + k * stride + c, x);
        sums[k] += x * column_next;
        mirrored += x * own_next[k];
      }
      if (c < square) write(product + c, mirrored);
    }
    for (int k = 0; k < kBand; ++k) product[r + k] += total(sums[k]);
  }
};

struct PoleSum {
  double value = 0;
  double slope = 0;
};

PoleSum sum_poles(const SecularEquation& equation, int64_t begin, int64_t end, double origin, double offset) {
  DoubleVec values{}, slopes{};
  int64_t i = begin;
  for (; i + kDoubles <= end; i += kDoubles) {
    const DoubleVec inverse = 1 / (read(equation.poles + i) - origin - offset);
    const DoubleVec term = read(equation.squares + i) * inverse;
    values += term;
    slopes += term * inverse;
  }
  PoleSum sum{total(values), total(slopes)};
  for (; i < end; ++i) {
    const double inverse = 1 / (equation.poles[i] - origin - offset), term = equation.squares[i] * inverse;
    sum = {sum.value + term, sum.slope + term * inverse};
  }
  return sum;
}

// Each step models the poles on either side by the nearest one, and bisects if that leads out of the bracket.
bool find_root(const SecularEquation& equation, int64_t root) {
  constexpr int kMostSteps = 200;
  const bool is_last = root + 1 == equation.count;
  // The squares sum to 1 at most, so the last root is within the weight of its pole.
  const double gap = is_last ? 2 * equation.weight : equation.poles[root + 1] - equation.poles[root];
  double origin = equation.poles[root], low = 0, high = gap, offset = gap / 2;
  bool from_right = false;
  for (int step = 0; step < kMostSteps; ++step) {
    const PoleSum left = sum_poles(equation, 0, root + 1, origin, offset);
    const PoleSum right = sum_poles(equation, root + 1, equation.count, origin, offset);
    const double value = 1 / equation.weight + left.value + right.value;
    const double size = 1 / equation.weight + right.value - left.value;
    equation.origins[root] = origin;
    equation.offsets[root] = offset;
    if (std::abs(value) <= equation.tolerance * size) return true;
    if (step == 0 && value < 0 && !is_last) {
      from_right = true;
      origin = equation.poles[root + 1];
      offset -= gap;
      high = 0;
    }
    (value < 0 ? low : high) = offset;

    const double before = (from_right ? -gap : 0) - offset, after = (from_right ? 0 : gap) - offset;
    const double left_weight = before * before * left.slope, right_weight = after * after * right.slope;
    const double c = value - before * left.slope - after * right.slope;
    const double a = (from_right ? -c : c) * gap + left_weight + right_weight;
    const double b = (from_right ? -right_weight : left_weight) * gap, spread = std::sqrt(std::abs(a * a - 4 * b * c));
    const double guess = is_last ? left_weight / c : (a > 0 ? 2 * b / (a + spread) : (a - spread) / (2 * c));
    if (guess == offset) return true;
    offset = guess > low && guess < high ? guess : (low + high) / 2;
    if (offset == low || offset == high) return true;
  }
  return false;
}

void exact_squares(const SecularEquation& equation, int64_t begin, int64_t end, double* __restrict squares) {
  const double* poles = equation.poles;
  std::fill(squares + begin, squares + end, 1);
  for (int64_t j = 0; j < equation.count; ++j) {
    const double origin = equation.origins[j], offset = equation.offsets[j], pole = poles[j];
    for (int64_t i = begin; i < end; ++i) {
      const double distance = poles[i] - pole;
      squares[i] *= (poles[i] - origin - offset) / (distance == 0 ? -1 : distance);
    }
  }
}

double eigenvector(const SecularEquation& equation, int64_t root, const double* poles, const double* z,
                   double* __restrict vector) {
  const double origin = equation.origins[root], offset = equation.offsets[root];
  const int64_t count = equation.count;
  for (int64_t i = 0; i < count; ++i) vector[i] = z[i] / (poles[i] - origin - offset);
  DoubleVec squares{};
  for (int64_t i = 0; i + kDoubles <= count; i += kDoubles) squares += read(vector + i) * read(vector + i);
  double sum = total(squares);
  for (int64_t i = count / kDoubles * kDoubles; i < count; ++i) sum += vector[i] * vector[i];
  return sum;
}

}  // namespace

const EigenKernels kEigenKernels{
    Tridiagonalizer<float>::run, Tridiagonalizer<double>::run, find_root, exact_squares, eigenvector, substitute<float>,
    substitute<double>};

}  // namespace sampan::cpu::isa
