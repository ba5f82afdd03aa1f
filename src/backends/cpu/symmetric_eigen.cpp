#include "backends/cpu/symmetric_eigen.h"

#include <limits>
#include <numeric>
#include <utility>

#include "backends/cpu/instruction_set.h"
#include "backends/cpu/isa/eigen_table.h"
#include "backends/cpu/lapack.h"

namespace sampan::cpu {
namespace {

constinit const Routine kLaed2("laed2");
constinit const Routine kLamrg("lamrg");
constinit const Routine kSteqr("steqr");
constinit const Routine kSterf("sterf");

constexpr int64_t kColumnsPerThread = 32;

// Cuppen's divide and conquer for a tridiagonal matrix. It leaves the values in `diagonal`, the vectors as the columns
// of `q`, and in `order` their positions, from 1, by rising value.
template <class T>
class Divider {
 public:
  Divider(int64_t n, T* diagonal, T* beside, T* q, int* order)
      : n_(n), diagonal_(diagonal), beside_(beside), q_(q), order_(order) {}

  bool run() {
    constexpr int64_t kLeaf = 12;
    int64_t parts = 1;
    while (n_ > parts * kLeaf) parts *= 2;
    for (int64_t part = 1; part < parts; ++part) {
      const int64_t cut = start_of(part, parts);
      diagonal_[cut - 1] -= std::abs(beside_[cut - 1]);
      diagonal_[cut] -= std::abs(beside_[cut - 1]);
    }
    parallel_for(parts, 4, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) solve_leaf(start_of(part, parts), start_of(part + 1, parts));
    });
    for (; parts > 1 && converged_; parts /= 2) {
      const auto join = [&](int64_t pair) {
        merge(start_of(2 * pair, parts), start_of(2 * pair + 1, parts), start_of(2 * pair + 2, parts));
      };
      if (parts / 2 >= thread_count()) {
        parallel_tasks(parts / 2, join);
      } else {
        for (int64_t pair = 0; pair < parts / 2; ++pair) join(pair);
      }
    }
    return converged_;
  }

 private:
  // LAPACK's deflation wants the first of two parts to be the shorter.
  int64_t start_of(int64_t part, int64_t parts) const {
    if (part == 0 || part == parts) return part == 0 ? 0 : n_;
    if (part % 2 == 0) return start_of(part / 2, parts / 2);
    return (start_of(part / 2, parts / 2) + start_of(part / 2 + 1, parts / 2)) / 2;
  }

  void solve_leaf(int64_t begin, int64_t end) {
    std::fill(q_ + begin * n_, q_ + end * n_, T());
    const Buffer<T> work(2 * (end - begin));
    int info = 0;
    kSteqr.call<T>('I', end - begin, diagonal_ + begin, beside_ + begin, q_ + begin * n_ + begin, n_, work.data(),
                   &info);
    if (info != 0) converged_ = false;
    std::iota(order_ + begin, order_ + end, 1);
  }

  void merge(int64_t begin, int64_t cut, int64_t end) {
    const int64_t size = end - begin, top = cut - begin, bottom = end - cut;
    T *q = q_ + begin * n_ + begin, *values = diagonal_ + begin, weight = beside_[cut - 1];
    const Buffer<T> numbers(3 * size), old_vectors(size * size);
    const Buffer<int> integers(4 * size + 4);
    T *z = numbers.data(), *poles = z + size, *kept_z = poles + size;
    int *grouped = integers.data() + size, *group_sizes = grouped + 2 * size, kept = 0, info = 0;
    for (int64_t j = 0; j < size; ++j) z[j] = q[j * n_ + (j < top ? top - 1 : top)];
    // It sets aside the pairs that need no change, and groups the others' vectors: zero below, dense, zero above.
    kLaed2.call<T>(&kept, size, top, values, q, n_, order_ + begin, &weight, z, poles, kept_z, old_vectors.data(),
                   integers.data(), grouped, grouped + size, group_sizes, &info);
    if (kept == 0) {
      std::iota(order_ + begin, order_ + end, 1);
      return;
    }

    const int64_t k = kept;
    const Buffer<double> wide(6 * k);
    double *wide_poles = wide.data(), *squares = wide_poles + k, *grouped_poles = squares + k,
           *grouped_z = grouped_poles + k;
    for (int64_t i = 0; i < k; ++i) {
      wide_poles[i] = poles[i];
      squares[i] = static_cast<double>(kept_z[i]) * kept_z[i];
    }
    const double tolerance = std::is_same_v<T, float> ? 1e-9 : 4 * std::numeric_limits<double>::epsilon();
    const SecularEquation equation{k, weight, tolerance, wide_poles, squares, grouped_z + k, grouped_z + 2 * k};
    const EigenKernels& kernels = *isa_kernels().eigen;
    parallel_for(k, kColumnsPerThread, [&](int64_t first, int64_t last) {
      for (int64_t j = first; j < last; ++j) {
        if (!kernels.find_root(equation, j)) converged_ = false;
        values[j] = static_cast<T>(equation.origins[j] + equation.offsets[j]);
      }
    });
    parallel_for(k, kColumnsPerThread,
                 [&](int64_t first, int64_t last) { kernels.exact_squares(equation, first, last, squares); });
    for (int64_t i = 0; i < k; ++i) {
      const int source = grouped[i] - 1;
      grouped_poles[i] = wide_poles[source];
      grouped_z[i] = std::copysign(std::sqrt(squares[source]), kept_z[source]);
    }

    const int64_t top_depth = group_sizes[0] + group_sizes[1], bottom_depth = group_sizes[1] + group_sizes[2];
    parallel_for(k, kColumnsPerThread, [&](int64_t first, int64_t last) {
      const Buffer<double> vector(k);
      const Buffer<T> vectors(k * (last - first));
      for (int64_t j = first; j < last; ++j) {
        const double scale = 1 / std::sqrt(kernels.eigenvector(equation, j, grouped_poles, grouped_z, vector.data()));
        for (int64_t i = 0; i < k; ++i) vectors[(j - first) * k + i] = static_cast<T>(vector[i] * scale);
      }
      kGemm.call<T>('N', 'N', top, last - first, top_depth, T(1), old_vectors.data(), top, vectors.data(), k, T(),
                    q + first * n_, n_);
      kGemm.call<T>('N', 'N', bottom, last - first, bottom_depth, T(1), old_vectors.data() + top * top_depth, bottom,
                    vectors.data() + group_sizes[0], k, T(), q + first * n_ + top, n_);
    });
    kLamrg.call<T>(k, size - k, values, 1, -1, order_ + begin);
  }

  int64_t n_;
  T* diagonal_;
  T* beside_;
  T* q_;
  int* order_;
  std::atomic<bool> converged_ = true;
};

// The product of a panel V of reflectors is I - V T V', where T's inverse is a triangle of V'V.
template <class T>
void apply_reflectors(const Tridiagonalization<T>& job, const T* q, const int* order, T* vectors) {
  constexpr int64_t kPanel = 64;
  const int64_t n = job.order, stride = job.stride;
  parallel_tasks((n + kPanel - 1) / kPanel, [&](int64_t panel) {
    const int64_t first = panel * kPanel, width = std::min(kPanel, n - first), length = first + width;
    const T* v = job.reflectors + first * stride;
    const Buffer<T> overlaps(width * width);
    kGemm.call<T>('T', 'N', width, width, length, T(1), v, stride, v, stride, T(), overlaps.data(), width);
    for (int64_t i = 0; i < width; ++i) {
      overlaps[i * width + i] = first + i == 0 || job.scales[first + i] == 0 ? 1 : 1 / job.scales[first + i];
    }
    std::copy_n(v, width * stride, job.a + first * stride);
    kTrsm.call<T>('R', 'L', 'N', 'N', length, width, T(1), overlaps.data(), width, job.a + first * stride, stride);
  });
  parallel_for(n, kColumnsPerThread, [&](int64_t begin, int64_t end) {
    constexpr int64_t kMostColumns = 256;
    const Buffer<T> along(kPanel * kMostColumns);
    for (int64_t column = begin; column < end; column += kMostColumns) {
      const int64_t count = std::min(kMostColumns, end - column);
      T* block = vectors + column * n;
      for (int64_t j = 0; j < count; ++j) std::copy_n(q + (order[column + j] - 1) * n, n, block + j * n);
      for (int64_t first = 0; first < n; first += kPanel) {
        const int64_t width = std::min(kPanel, n - first), length = first + width;
        kGemm.call<T>('T', 'N', width, count, length, T(1), job.reflectors + first * stride, stride, block, n, T(),
                      along.data(), width);
        kGemm.call<T>('N', 'N', length, count, width, T(-1), job.a + first * stride, stride, along.data(), width, T(1),
                      block, n);
      }
    }
  });
}

// The exponent of the lower triangle's largest magnitude.
template <class T>
int exponent_of(const T* a, int64_t n) {
  constexpr int64_t kChains = 8;
  std::array<T, kChains> largest{};
  for (int64_t row = 0; row < n; ++row) {
    for (int64_t column = 0; column <= row; ++column) {
      T& chain = largest[static_cast<size_t>(column % kChains)];
      chain = std::max(chain, std::abs(a[row * n + column]));
    }
  }
  const int limit = std::numeric_limits<T>::max_exponent - 2;
  return std::clamp(std::ilogb(std::ranges::max(largest)), -limit, limit);
}

// Makes column j of `w` orthogonal to the unit columns before it, which it nearly is.
void orthogonalize(double* w, int64_t length, int64_t j) {
  const Buffer<double> along(j);
  kGemm.call<double>('T', 'N', j, 1, length, 1.0, w, length, w + j * length, length, 0.0, along.data(), j);
  kGemm.call<double>('N', 'N', length, 1, j, -1.0, w, length, along.data(), j, 1.0, w + j * length, length);
}

// Returns the length that it had.
double normalize(double* column, int64_t length) {
  const double norm = std::sqrt(std::transform_reduce(column, column + length, column, 0.0)), scale = 1 / norm;
  for (int64_t i = 0; i < length; ++i) column[i] *= scale;
  return norm;
}

// One triangle of `factor` x'x, for k columns.
void gram(const double* x, int64_t length, int64_t k, double factor, double* result) {
  constexpr int64_t kPanel = 64;
  const int64_t panels = (k + kPanel - 1) / kPanel;
  parallel_tasks(panels, [&](int64_t task) {
    const int64_t first = (panels - 1 - task) * kPanel, width = std::min(kPanel, k - first);
    kGemm.call<double>('T', 'N', first + width, width, length, factor, x, length, x + first * length, length, 0.0,
                       result + first * k, k);
  });
}

Buffer<double> product(const double* x, int64_t length, int64_t k, const double* square) {
  Buffer<double> result(length * k);
  parallel_for(k, kColumnsPerThread, [&](int64_t begin, int64_t end) {
    kGemm.call<double>('N', 'N', length, end - begin, k, 1.0, x, length, square + begin * k, k, 0.0,
                       result.data() + begin * length, length);
  });
  return result;
}

// Turns the columns of `w`, and those of `v` with them, to be orthogonal: a Jacobi sweep, to first order. False if an
// angle is too large for that.
bool correct(Buffer<double>& w, Buffer<double>& v, int64_t length, int64_t k) {
  constexpr double kRounding = 4 * std::numeric_limits<double>::epsilon(), kLargestAngle = 1e-8;
  const Buffer<double> turn(k * k), norms(k);
  gram(w.data(), length, k, 1, turn.data());
  for (int64_t j = 0; j < k; ++j) norms[j] = std::sqrt(std::exchange(turn[j * k + j], 1));
  for (int64_t j = 0; j < k; ++j) {
    for (int64_t i = 0; i < j; ++i) {
      const double overlap = turn[j * k + i], gap = (norms[j] - norms[i]) * (norms[j] + norms[i]);
      const double angle = std::abs(overlap) <= kRounding * norms[i] * norms[j] ? 0 : overlap / gap;
      if (std::abs(angle) * norms[i] > kLargestAngle * norms[j]) return false;
      turn[j * k + i] = angle;
      turn[i * k + j] = -angle;
    }
  }
  w = product(w.data(), length, k, turn.data());
  v = product(v.data(), k, k, turn.data());
  return true;
}

}  // namespace

template <class T>
bool symmetric_eigen(const T* a, int64_t n, T* values, T* vectors) {
  constexpr int64_t kTile = Tridiagonalization<T>::kTile;
  // An odd number of tiles keeps the rows apart in the cache.
  const int64_t rows = (n + kTile - 1) / kTile * kTile, stride = rows | kTile;
  const Buffer<T> matrix(rows * stride), reflectors(rows * stride), numbers(3 * n);
  const Tridiagonalization<T> job{
      n, stride, matrix.data(), reflectors.data(), numbers.data(), numbers.data() + n, numbers.data() + 2 * n};
  const int exponent = exponent_of(a, n);
  const T shrink = std::ldexp(T(1), -exponent);
  parallel_for(rows, items_per_thread(stride), [&](int64_t begin, int64_t end) {
    std::fill(job.reflectors + begin * stride, job.reflectors + end * stride, T());
    for (int64_t r = begin; r < end; ++r) {
      const int64_t width = (r / kTile + 1) * kTile;
      T* row = job.a + r * stride;
      std::fill_n(row, width, T());
      for (int64_t c = 0; r < n && c < std::min(width, n); ++c)
        row[c] = a[std::max(r, c) * n + std::min(r, c)] * shrink;
    }
  });
  if constexpr (std::is_same_v<T, float>) {
    isa_kernels().eigen->tridiagonalize_float32(job);
  } else {
    isa_kernels().eigen->tridiagonalize_float64(job);
  }

  const Buffer<int> order(n);
  if (vectors == nullptr) {
    int info = 0;
    kSterf.call<T>(n, job.diagonal, job.beside, &info);
    if (info != 0) return false;
    std::iota(order.data(), order.data() + n, 1);
  } else {
    const Buffer<T> q(n * n);
    if (!Divider<T>(n, job.diagonal, job.beside, q.data(), order.data()).run()) return false;
    apply_reflectors(job, q.data(), order.data(), vectors);
  }
  for (int64_t i = 0; i < n; ++i) values[i] = std::ldexp(job.diagonal[order[i] - 1], exponent);
  return true;
}

template bool symmetric_eigen(const float*, int64_t, float*, float*);
template bool symmetric_eigen(const double*, int64_t, double*, double*);

template <class T>
bool svd_by_gram(const T* a, int64_t rows, int64_t columns, T* u, T* values, T* vh) {
  constexpr bool kIsSingle = std::is_same_v<T, float>;
  // Squared singular values, relative to the largest, below which all accuracy, or that of the vectors, is lost.
  constexpr double kSingular = kIsSingle ? 1e-14 : 1e-12, kSkewed = 1e-9;
  const bool is_tall = rows > columns;
  const int64_t k = std::min(rows, columns), length = std::max(rows, columns);
  const Buffer<double> x(length * k), squares(k);
  if (is_tall) {
    transpose_shared(a, rows, columns, x.data());
  } else {
    std::copy_n(a, length * k, x.data());
  }
  Buffer<double> v(k * k);
  // Negated, so that the largest comes first.
  gram(x.data(), length, k, -1, v.data());
  for (int64_t j = 0; j < k; ++j) {
    if (-v[j * k + j] < 1e-200 || -v[j * k + j] > 1e200) return false;
  }
  if (!symmetric_eigen(v.data(), k, squares.data(), u != nullptr ? v.data() : nullptr)) return false;
  if (squares[k - 1] >= squares[0] * kSingular) return false;
  for (int64_t j = 0; j < k; ++j) values[j] = static_cast<T>(std::sqrt(-squares[j]));
  if (u == nullptr) return true;

  Buffer<double> w = product(x.data(), length, k, v.data());
  if (!kIsSingle && !correct(w, v, length, k)) return false;
  for (int64_t j = 0; j < k; ++j) {
    const double norm = normalize(w.data() + j * length, length);
    if constexpr (!kIsSingle) {
      values[j] = j == 0 ? norm : std::min(norm, values[j - 1]);
      if (norm - values[j] > 8 * std::numeric_limits<double>::epsilon() * values[0]) return false;
    } else if (squares[j] > squares[0] * kSkewed) {
      orthogonalize(w.data(), length, j);
      normalize(w.data() + j * length, length);
    }
  }
  transpose_shared(is_tall ? w.data() : v.data(), k, rows, u);
  const double* right = is_tall ? v.data() : w.data();
  std::transform(right, right + k * columns, vh, [](double number) { return static_cast<T>(number); });
  return true;
}

template bool svd_by_gram(const float*, int64_t, int64_t, float*, float*, float*);
template bool svd_by_gram(const double*, int64_t, int64_t, double*, double*, double*);

}  // namespace sampan::cpu
