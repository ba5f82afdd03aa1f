// The kernels built on triangles: LU, Cholesky, solutions and determinants.
#include <numbers>
#include <numeric>
#include <vector>

#include "backends/cpu/families.h"
#include "backends/cpu/lapack.h"
#include "ops/linalg.h"

namespace sampan::cpu {
namespace {

constinit const Routine kGetrf("getrf");
constinit const Routine kLaswp("laswp");
constinit const Routine kPotrf("potrf");

// Up to this order plain loops beat the cost of calling the library.
constexpr int64_t kSmall = 12;

template <class T>
void eliminate_plainly(T* a, int64_t rows, int64_t columns, int* pivots, bool pivot) {
  const auto size = [](T x) { return std::abs(std::real(x)) + std::abs(std::imag(x)); };
  for (int64_t k = 0; k < std::min(rows, columns); ++k) {
    T* column = a + k * rows;
    int64_t best = k;
    for (int64_t i = k + 1; pivot && i < rows; ++i) best = size(column[i]) > size(column[best]) ? i : best;
    pivots[k] = static_cast<int>(best + 1);
    for (int64_t j = 0; j < columns; ++j) std::swap(a[j * rows + k], a[j * rows + best]);
    if (column[k] != T() || !pivot) {
      for (int64_t i = k + 1; i < rows; ++i) column[i] /= column[k];
    }
    for (int64_t j = k + 1; j < columns; ++j) {
      const T factor = a[j * rows + k];
      for (int64_t i = k + 1; i < rows; ++i) a[j * rows + i] -= column[i] * factor;
    }
  }
}

// Each panel's updates are shared among the threads, and the one that updates the next panel goes on to factor it.
template <class T>
void eliminate_by_panels(T* a, int64_t rows, int64_t columns, int* pivots) {
  constexpr int64_t kPanel = 64;
  const int64_t count = std::min(rows, columns);
  const auto factor = [&](int64_t k) {
    const int64_t width = std::min(kPanel, columns - k);
    int info = 0;
    kGetrf.call<T>(rows - k, width, a + k * rows + k, rows, pivots + k, &info);
    for (int64_t i = k; i < std::min(k + width, count); ++i) pivots[i] += static_cast<int>(k);
  };
  factor(0);
  for (int64_t k = 0; k < count && k + kPanel < columns; k += kPanel) {
    const int64_t next = k + kPanel, depth = std::min(kPanel, count - k);
    // The first task has one panel, and the others two.
    parallel_tasks((columns - next + 3 * kPanel - 1) / (2 * kPanel), [&](int64_t task) {
      const int64_t first = next + std::max<int64_t>(2 * task - 1, 0) * kPanel;
      const int64_t width = std::min(next + (2 * task + 1) * kPanel, columns) - first;
      T* block = a + first * rows;
      kLaswp.call<T>(width, block, rows, k + 1, k + depth, pivots, 1);
      kTrsm.call<T>('L', 'L', 'N', 'U', depth, width, T(1), a + k * rows + k, rows, block + k, rows);
      if (next >= rows) return;
      kGemm.call<T>('N', 'N', rows - next, width, depth, T(-1), a + k * rows + next, rows, block + k, rows, T(1),
                    block + next, rows);
      if (task == 0) factor(next);
    });
  }
  parallel_tasks((count - 1) / kPanel, [&](int64_t panel) {
    kLaswp.call<T>(kPanel, a + panel * kPanel * rows, rows, (panel + 1) * kPanel + 1, count, pivots, 1);
  });
}

// Leaves the factors of a row-major matrix in `lu`, column-major. Returns the first zero pivot, from 1, or 0.
template <class T>
int factor_lu(const T* a, int64_t rows, int64_t columns, T* lu, int* pivots, bool pivot = true) {
  transpose_shared(a, rows, columns, lu);
  const int64_t count = std::min(rows, columns);
  if (count <= kSmall || !pivot || !has_lapack()) {
    eliminate_plainly(lu, rows, columns, pivots, pivot);
  } else {
    eliminate_by_panels(lu, rows, columns, pivots);
  }
  for (int64_t k = 0; k < count; ++k) {
    if (lu[k * rows + k] == T()) return static_cast<int>(k + 1);
  }
  return 0;
}

// A triangle with element (i, j) at `i * down + j * across`, one of which is 1.
template <class T>
struct TriangleView {
  const T* data;
  int64_t down;
  int64_t across;
  bool upper;
  bool unit;

  const T* at(int64_t i, int64_t j) const { return data + i * down + j * across; }
  TriangleView from(int64_t k) const { return {at(k, k), down, across, upper, unit}; }
};

// Replaces the row-major `b`, whose rows are `stride` apart, by the solution. Halving leaves most work to products.
template <class T>
void substitute(const TriangleView<T>& a, int64_t order, T* b, int64_t width, int64_t stride) {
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
  constexpr int64_t kLeaf = 32;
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
      const Buffer<T> memory(n * n);
      T* lu = memory.data();
      const Buffer<int> pivots(n);
      for (int64_t i = begin; i < end; ++i) {
        const int64_t item = items.data()[i];
        if (i == begin || item != items.data()[i - 1]) {
          const T* matrix = elements<T>(a) + item * n * n;
          const bool is_singular = factor_lu(matrix, n, n, lu, pivots.data()) != 0;
          check(!is_singular || !refuses || !is_finite(matrix, n * n), call.op.name, "matrix ", item,
                " of x is singular");
        }
        T* b = elements<T>(x) + i * n * width;
        for_columns(n, width, [&](int64_t first, int64_t last) {
          for (int64_t k = 0; k < n; ++k) {
            const int64_t other = pivots[k] - 1;
            if (other != k) std::swap_ranges(b + k * width + first, b + k * width + last, b + other * width + first);
          }
          substitute<T>({lu, 1, n, false, true}, n, b + first, last - first, width);
          substitute<T>({lu, 1, n, true, false}, n, b + first, last - first, width);
        });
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
      const Buffer<T> lu(size);
      for (int64_t i = begin; i < end; ++i) {
        elements<int>(outputs[2])[i] = factor_lu(elements<T>(a) + i * size, rows, columns, lu.data(),
                                                 elements<int>(outputs[1]) + i * count, call.attrs<Factoring>().pivot);
        transpose_into(lu.data(), columns, rows, elements<T>(outputs[0]) + i * size, columns);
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
      const Buffer<T> lu(n * n);
      const Buffer<int> pivots(n);
      for (int64_t i = begin; i < end; ++i) {
        factor_lu(elements<T>(a) + i * n * n, n, n, lu.data(), pivots.data());
        // The exponent is kept apart, so that only the result can overflow.
        Wide product = 1;
        int exponent = 0;
        for (int64_t k = 0; k < n; ++k) {
          const Wide pivot = normalized(Wide(lu[k * n + k]), exponent);
          product = normalized(product * (pivots[k] == k + 1 ? pivot : -pivot), exponent);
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
        int info = 0;
        kPotrf.call<T>('L', n, factor, n, &info);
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

constexpr Kernel kKernels[] = {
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
