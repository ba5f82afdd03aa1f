// The kernels built on triangles: LU, Cholesky, solutions and determinants.
#include <cstring>
#include <numbers>
#include <numeric>
#include <vector>

#include "backends/cpu/families.h"
#include "backends/cpu/instruction_set.h"
#include "backends/cpu/isa/eigen_table.h"
#include "backends/cpu/lapack.h"
#include "ops/linalg.h"

namespace sampan::cpu {
namespace {

constinit const Routine kGetrf("getrf");
constinit const Routine kPotrf("potrf");

// Up to this order plain loops beat the cost of calling the library.
constexpr int64_t kSmall = 12;

// Replaces the row-major `b`, whose rows are `stride` apart, by the solution. Halving leaves most work to products.
template <class T>
void substitute(const TriangleView<T>& a, int64_t order, T* b, int64_t width, int64_t stride) {
  constexpr int64_t kLeaf = TriangleView<T>::kLeaf;
  if constexpr (std::is_same_v<T, float>) {
    if (order <= kLeaf) return isa_kernels().eigen->substitute_float32(a, order, b, width, stride);
  } else if constexpr (std::is_same_v<T, double>) {
    if (order <= kLeaf) return isa_kernels().eigen->substitute_float64(a, order, b, width, stride);
  }
  if (order * width <= kSmall * kSmall || order == 1 || !has_lapack()) {
    for (int64_t step = 0; step < order; ++step) {
      const int64_t i = a.upper ? order - 1 - step : step, first = a.upper ? i + 1 : 0;
      for (int64_t column = 0; column < width; ++column) {
        T rest = b[i * stride + column];
        for (int64_t j = first; j < first + step; ++j) rest -= *a.at(i, j) * b[j * stride + column];
        b[i * stride + column] = a.unit ? rest : rest / *a.at(i, i);
      }
    }
    return;
  }
  const char form = a.across == 1 ? 'N' : 'T';
  const int64_t leading = std::max(a.down, a.across);
  if (order <= kLeaf) {
    kTrsm.call<T>('R', a.upper == (form == 'N') ? 'L' : 'U', form, a.unit ? 'U' : 'N', width, order, T(1), a.data,
                  leading, b, stride);
    return;
  }
  const int64_t half = (order / 2 + kLeaf - 1) / kLeaf * kLeaf;
  const int64_t early = a.upper ? half : 0, late = a.upper ? 0 : half;
  const int64_t early_count = a.upper ? order - half : half, late_count = order - early_count;
  substitute(a.from(early), early_count, b + early * stride, width, stride);
  kGemm.call<T>('N', form, width, late_count, early_count, T(-1), b + early * stride, stride, a.at(late, early),
                leading, T(1), b + late * stride, stride);
  substitute(a.from(late), late_count, b + late * stride, width, stride);
}

// Does the swaps from `begin` to `end` on rows of `width`.
template <class T>
[[gnu::noinline]] void swap_rows(T* rows, int64_t width, int64_t stride, const int* pivots, int64_t begin,
                                 int64_t end) {
  constexpr int64_t kBlock = 64 / sizeof(T);
  for (int64_t k = begin; k < end; ++k) {
    T *own = rows + k * stride, *other = rows + (pivots[k] - 1) * stride;
    if (own == other) continue;
    int64_t done = 0;
    for (std::array<T, kBlock> held; done + kBlock <= width; done += kBlock) {
      std::memcpy(held.data(), own + done, sizeof(held));
      std::memcpy(own + done, other + done, sizeof(held));
      std::memcpy(other + done, held.data(), sizeof(held));
    }
    std::swap_ranges(own + done, own + width, other + done);
  }
}

// Factors matrices of one shape in turn, in row-major memory of its own.
template <class T>
class Elimination {
 public:
  Elimination(int64_t rows, int64_t columns)
      : rows_(rows),
        columns_(columns),
        count_(std::min(rows, columns)),
        stride_(apart(columns)),
        lu_(rows * stride_),
        panel_(count_ > kSmall ? apart(rows) * kPanel : 0),
        pivots_(count_) {}

  // Returns the first zero pivot, from 1, or 0.
  int factor(const T* a, bool pivot = true) const {
    for (int64_t i = 0; i < rows_; ++i) std::copy_n(a + i * columns_, columns_, at(i, 0));
    count_ <= kSmall || !pivot || !has_lapack() ? factor_plainly(pivot) : factor_by_panels();
    for (int64_t k = 0; k < count_; ++k) {
      if (*at(k, k) == T()) return static_cast<int>(k + 1);
    }
    return 0;
  }

  void solve(T* b, int64_t width, int64_t stride) const {
    swap_rows(b, width, stride, pivots(), 0, count_);
    substitute<T>({lu_.data(), stride_, 1, false, true}, count_, b, width, stride);
    substitute<T>({lu_.data(), stride_, 1, true, false}, count_, b, width, stride);
  }

  T* at(int64_t row, int64_t column) const { return lu_.data() + row * stride_ + column; }
  int* pivots() const { return pivots_.data(); }

 private:
  static constexpr int64_t kPanel = 32;

  // A stride that keeps long lines in different sets of the cache.
  static int64_t apart(int64_t length) { return length <= kPanel ? length : ((length + 15) / 16 | 1) * 16; }

  void factor_plainly(bool pivot) const {
    const auto size = [](T x) { return std::abs(std::real(x)) + std::abs(std::imag(x)); };
    for (int64_t k = 0; k < count_; ++k) {
      int64_t best = k;
      for (int64_t i = k + 1; pivot && i < rows_; ++i) best = size(*at(i, k)) > size(*at(best, k)) ? i : best;
      pivots_[k] = static_cast<int>(best + 1);
      swap_rows(lu_.data(), columns_, stride_, pivots(), k, k + 1);
      const T* top = at(k, 0);
      for (int64_t i = k + 1; i < rows_; ++i) {
        T* row = at(i, 0);
        const T factor = row[k] = top[k] != T() || !pivot ? row[k] / top[k] : row[k];
        for (int64_t j = k + 1; j < columns_; ++j) row[j] -= factor * top[j];
      }
    }
  }

  void factor_panel(int64_t k) const {
    const int64_t width = std::min(kPanel, columns_ - k), height = rows_ - k, leading = apart(height);
    int info = 0;
    transpose_into(at(k, k), height, width, panel_.data(), leading, stride_);
    kGetrf.call<T>(height, width, panel_.data(), leading, pivots() + k, &info);
    transpose_into(panel_.data(), width, height, at(k, k), stride_, leading);
    for (int64_t i = k; i < std::min(k + width, count_); ++i) pivots_[i] += static_cast<int>(k);
  }

  // Applies the factored columns [k, k + depth) to others, after them.
  void update(int64_t k, int64_t depth, int64_t first, int64_t width) const {
    swap_rows(at(0, first), width, stride_, pivots(), k, k + depth);
    substitute<T>({at(k, k), stride_, 1, false, true}, depth, at(k, first), width, stride_);
    if (k + depth == rows_) return;
    kGemm.call<T>('N', 'N', width, rows_ - k - depth, depth, T(-1), at(k, first), stride_, at(k + depth, k), stride_,
                  T(1), at(k + depth, first), stride_);
  }

  void factor_pair(int64_t k) const {
    factor_panel(k);
    const int64_t second = k + kPanel;
    if (second >= columns_) return;
    update(k, std::min(kPanel, count_ - k), second, std::min(kPanel, columns_ - second));
    if (second >= rows_) return;
    factor_panel(second);
    swap_rows(at(0, k), kPanel, stride_, pivots(), second, std::min(second + kPanel, count_));
  }

  // Threads share the updates by a pair of panels, and the one that updates the next pair goes on to factor it.
  void factor_by_panels() const {
    constexpr int64_t kPair = 2 * kPanel;
    factor_pair(0);
    for (int64_t k = 0; k < count_ && k + kPair < columns_; k += kPair) {
      const int64_t next = k + kPair;
      // The first task has one pair, and the others two.
      parallel_tasks((columns_ - next + 3 * kPair - 1) / (2 * kPair), [&](int64_t task) {
        const int64_t first = next + std::max<int64_t>(2 * task - 1, 0) * kPair;
        update(k, std::min(kPair, count_ - k), first, std::min(next + (2 * task + 1) * kPair, columns_) - first);
        if (task == 0 && next < rows_) factor_pair(next);
      });
    }
    parallel_tasks((count_ - 1) / kPair, [&](int64_t pair) {
      swap_rows(at(0, pair * kPair), kPair, stride_, pivots(), (pair + 1) * kPair, count_);
    });
  }

  int64_t rows_;
  int64_t columns_;
  int64_t count_;
  int64_t stride_;
  Buffer<T> lu_;
  Buffer<T> panel_;
  Buffer<int> pivots_;
};

void for_columns(int64_t order, int64_t width, FunctionRef<void(int64_t begin, int64_t end)> run) {
  constexpr int64_t kLeastWork = 1 << 18;
  if (order * order * width < kLeastWork) {
    run(0, width);
  } else {
    parallel_for(width, 16, run);
  }
}

// Which matrix of x goes with each one of the result, whose batch axes x's broadcast to.
std::vector<int64_t> broadcast_items(const Tensor& x, const Tensor& result) {
  std::vector<int64_t> items{0};
  int64_t stride = 1;
  for (int back = 3; back <= result.rank(); ++back) {
    const int64_t own = back <= x.rank() ? x.dim(-back) : 1, before = std::ssize(items);
    for (int64_t i = before; i < before * result.dim(-back); ++i) {
      items.push_back(items[static_cast<size_t>(i - before)] + (own == 1 ? 0 : stride));
    }
    stride *= own;
  }
  return items;
}

template <class T>
struct TriangularSolve {
  static void run(const Call& call, Outputs outputs) {
    const Tensor &a = row_major(call.input(0)), &x = outputs[0];
    if (x.numel() == 0) return;
    copy(call.input(1), x);
    const auto& triangle = call.attrs<Triangle>();
    const int64_t n = x.dim(-2), width = x.dim(-1);
    const auto items = broadcast_items(a, x);
    for_matrices(matrix_count(x), n * n * width, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const TriangleView<T> view{elements<T>(a) + items.data()[i] * n * n, triangle.transpose ? 1 : n,
                                   triangle.transpose ? n : 1, triangle.upper != triangle.transpose, triangle.unit};
        T* b = elements<T>(x) + i * n * width;
        for_columns(n, width,
                    [&](int64_t first, int64_t last) { substitute(view, n, b + first, last - first, width); });
      }
    });
  }
};

// With one input, the right side is the identity.
template <class T>
struct Solve {
  static void run(const Call& call, Outputs outputs) {
    const Tensor &a = row_major(call.input(0)), &x = outputs[0];
    if (x.numel() == 0) return;
    const int64_t n = x.dim(-2), width = x.dim(-1), count = matrix_count(x);
    if (call.input_count() > 1) {
      copy(call.input(1), x);
    } else {
      fill(x, 0);
      for (int64_t row = 0; row < count * n; ++row) elements<T>(x)[row * n + row % n] = 1;
    }
    const auto items = broadcast_items(a, x);
    const bool refuses = call.attrs<Solving>().singular == Singular::kRefuse;
    for_matrices(count, n * n * (n + width), [&](int64_t begin, int64_t end) {
      const Elimination<T> lu(n, n);
      for (int64_t i = begin; i < end; ++i) {
        const int64_t item = items.data()[i];
        if (i == begin || item != items.data()[i - 1]) {
          const T* matrix = elements<T>(a) + item * n * n;
          const bool is_singular = lu.factor(matrix) != 0;
          check(!is_singular || !refuses || !is_finite(matrix, n * n), call.op.name, "matrix ", item,
                " of x is singular");
        }
        T* b = elements<T>(x) + i * n * width;
        for_columns(n, width, [&](int64_t first, int64_t last) { lu.solve(b + first, last - first, width); });
      }
    });
  }
};

template <class T>
struct Lu {
  static void run(const Call& call, Outputs outputs) {
    const Tensor a = row_major(call.input());
    const int64_t rows = a.dim(-2), columns = a.dim(-1), count = std::min(rows, columns), size = rows * columns;
    for_matrices(matrix_count(a), size * count, [&](int64_t begin, int64_t end) {
      const Elimination<T> lu(rows, columns);
      for (int64_t i = begin; i < end; ++i) {
        elements<int>(outputs[2])[i] = lu.factor(elements<T>(a) + i * size, call.attrs<Factoring>().pivot);
        std::copy_n(lu.pivots(), count, elements<int>(outputs[1]) + i * count);
        for (int64_t row = 0; row < rows; ++row) {
          std::copy_n(lu.at(row, 0), columns, elements<T>(outputs[0]) + i * size + row * columns);
        }
      }
    });
  }
};

template <class T>
struct Determinant {
  using Wide = std::conditional_t<kIsComplex<T>, Complex128, double>;

  static void run(const Call& call, Outputs outputs) {
    const Tensor a = row_major(call.input());
    const int64_t n = a.dim(-1), count = matrix_count(a);
    T* results = elements<T>(outputs[0]);
    for_matrices(count, n * n * n, [&](int64_t begin, int64_t end) {
      const Elimination<T> lu(n, n);
      for (int64_t i = begin; i < end; ++i) {
        lu.factor(elements<T>(a) + i * n * n);
        // The exponent is kept apart, so that only the result can overflow.
        Wide product = 1;
        int exponent = 0;
        for (int64_t k = 0; k < n; ++k) {
          const Wide pivot = normalized(Wide(*lu.at(k, k)), exponent);
          product = normalized(product * (lu.pivots()[k] == k + 1 ? pivot : -pivot), exponent);
        }
        const double size = std::abs(product);
        if (&call.op == &kDet) {
          results[i] = size == 0 ? T() : T(scaled(product, exponent));
        } else {
          results[i] = size == 0 ? T() : T((std::isinf(size) ? clamped(product) : product / size));
          results[count + i] = static_cast<RealOf<T>>(std::log(size) + exponent * std::numbers::ln2);
        }
      }
    });
  }

  static Wide clamped(Wide x) {
    if constexpr (kIsComplex<T>) return std::polar(1.0, std::arg(x));
    return std::copysign(1.0, std::real(x));
  }

  static Wide scaled(Wide x, int exponent) {
    if constexpr (kIsComplex<T>) return {std::ldexp(x.real(), exponent), std::ldexp(x.imag(), exponent)};
    return std::ldexp(std::real(x), exponent);
  }

  static Wide normalized(Wide x, int& exponent) {
    const double size = std::max(std::abs(std::real(x)), std::abs(std::imag(x)));
    if ((size > 0x1p-400 && size < 0x1p400) || size == 0 || !std::isfinite(size)) return x;
    const int shift = std::ilogb(size);
    exponent += shift;
    return scaled(x, -shift);
  }
};

template <class T>
struct Cholesky {
  // Of a column-major lower triangle. Returns the order of the first minor that is not positive, or 0.
  static int64_t factor_columns(T* a, int64_t n) {
    const int64_t panel = kIsComplex<T> ? n : TriangleView<T>::kLeaf;
    for (int64_t k = 0; k < n; k += panel) {
      const int64_t depth = std::min(panel, n - k), next = k + depth;
      int info = 0;
      kPotrf.call<T>('L', depth, a + k * n + k, n, &info);
      if (info != 0) return k + info;
      if (next == n) break;
      for_columns(depth, n - next, [&](int64_t first, int64_t last) {
        substitute<T>({a + k * n + k, 1, n, false, false}, depth, a + k * n + next + first, last - first, n);
      });
      parallel_tasks((n - next + panel - 1) / panel, [&](int64_t task) {
        const int64_t first = next + task * panel;
        const T* below = a + k * n + first;
        kGemm.call<T>('N', 'T', n - first, std::min(panel, n - first), depth, T(-1), below, n, below, n, T(1),
                      a + first * n + first, n);
      });
    }
    return 0;
  }

  static void run(const Call& call, Outputs outputs) {
    const Tensor a = row_major(call.input());
    if (a.numel() == 0) return;
    const int64_t n = a.dim(-1), count = matrix_count(a);
    const bool upper = call.attrs<Factoring>().upper;
    for_matrices(count, n * n * n, [&](int64_t begin, int64_t end) {
      const Buffer<T> columns(n * n);
      for (int64_t i = begin; i < end; ++i) {
        const T* matrix = elements<T>(a) + i * n * n;
        T *result = elements<T>(outputs[0]) + i * n * n, *factor = upper ? result : columns.data();
        if (!is_finite_triangle(matrix, n, upper)) {
          fill_with_nan(outputs, i, count);
          continue;
        }
        // Read by columns, an upper triangle is the lower one of the conjugate matrix.
        if (upper) {
          std::copy_n(matrix, n * n, factor);
        } else {
          transpose_into(matrix, n, n, factor, n);
        }
        const int64_t info = factor_columns(factor, n);
        check(info == 0, "cholesky", "matrix ", i, " of x is not positive definite: its leading minor of order ", info,
              " is not");
        for (int64_t column = 1; column < n; ++column) std::fill_n(factor + column * n, column, T());
        if (!upper) transpose_into(factor, n, n, result, n);
      }
    });
  }
};

void run_pivot_order(const Call& call, Outputs outputs) {
  allocate(outputs[0]);
  const Tensor pivots = row_major(call.input(), DType::kInt64);
  const int64_t swaps = pivots.dim(-1), rows = outputs[0].dim(-1);
  for (int64_t i = 0; i * rows < outputs[0].numel(); ++i) {
    int64_t* order = elements<int64_t>(outputs[0]) + i * rows;
    std::iota(order, order + rows, 0);
    for (int64_t k = 0; k < swaps; ++k) {
      const int64_t other = elements<int64_t>(pivots)[i * swaps + k];
      check(other >= 1 && other <= rows, "lu", "a pivot is ", other, ", but must be from 1 to ", rows);
      std::swap(order[k], order[other - 1]);
    }
  }
}

void run_copy_of_value(const Call& call, Outputs outputs) {
  allocate(outputs[0]);
  copy(call.input(1), outputs[0]);
}

constexpr Kernel kKernels[] = {
    {&kCofactors, run_copy_of_value},
    {&kPinv, run_copy_of_value},
    {&kSolve, run_for_dtype<Solve>},
    {&kInverse, run_for_dtype<Solve>},
    {&kTriangularSolve, run_for_dtype<TriangularSolve>},
    {&kLu, run_for_dtype<Lu>},
    {&kPivotOrder, run_pivot_order},
    {&kDet, run_for_dtype<Determinant>},
    {&kSlogdet, run_for_dtype<Determinant>},
    {&kCholesky, run_for_dtype<Cholesky>},
};

}  // namespace

Kernels linear_system_kernels() { return kKernels; }

}  // namespace sampan::cpu
